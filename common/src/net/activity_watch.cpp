#include "net/activity_watch.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "net/epoll.hpp"

namespace askbus::net {
namespace {

/// It grows with their number, so that scanning takes about a hundredth of a core at most.
Duration scan_interval(std::size_t connections) {
  return std::max<Duration>(ActivityWatch::interval, connections * std::chrono::microseconds(50));
}

void find_unwritable(const std::unordered_set<int>& descriptors, std::unordered_set<int>& found) {
  std::vector<pollfd> polled;
  polled.reserve(descriptors.size());
  for (const int descriptor : descriptors) polled.push_back({.fd = descriptor, .events = POLLOUT, .revents = 0});
  poll(polled.data(), polled.size(), 0);
  for (const pollfd& each : polled) {
    if (each.revents == 0) found.insert(each.fd);
  }
}

}  // namespace

ActivityWatch::ActivityWatch(Poller& poller) : poller_(poller), epoll_(epoll_create1(EPOLL_CLOEXEC), "epoll_create1") {
  for (const int each : {epoll_.get(), timer_.descriptor()}) {
    poller_.watch(each, [this] {
      signalled_ = true;
      return false;
    });
  }
}

ActivityWatch::~ActivityWatch() {
  poller_.forget(epoll_.get());
  poller_.forget(timer_.descriptor());
}

// epoll drops an event if the descriptor is no longer ready when it is asked, and by then libzmq has read the bytes.
// Asking for EPOLLOUT too keeps the event.
void ActivityWatch::add(int descriptor) {
  all_.insert(descriptor);
  const bool added = epoll_control(epoll_, EPOLL_CTL_ADD, descriptor, EPOLLIN | EPOLLOUT | EPOLLET);
  if (added || errno == EEXIST) return;
  refused_.insert(descriptor);
  signalled_ = true;
}

void ActivityWatch::remove(int descriptor) {
  epoll_control(epoll_, EPOLL_CTL_DEL, descriptor, 0);
  for (std::unordered_set<int>* each : {&all_, &repeated_, &refused_}) each->erase(descriptor);
}

void ActivityWatch::repeat(int descriptor) {
  repeated_.insert(descriptor);
  keep_going();
}

// A peer that does not read makes its connection unwritable, and so loses its events. No event says when that happens,
// so all are scanned, in rounds that the loop makes anyway.
std::vector<int> ActivityWatch::take(TimePoint now) {
  std::unordered_set<int> found = std::exchange(repeated_, {});
  collect(found);
  if (now >= next_scan_) {
    next_scan_ = now + scan_interval(all_.size());
    find_unwritable(all_, found);
  }
  found.insert(refused_.begin(), refused_.end());
  signalled_ = false;
  // A lone heartbeat is not worth the timer's wake-up.
  const bool is_busy = !found.empty() && now < last_found_ + 5 * interval;
  if (!found.empty()) last_found_ = now;
  set_timer(is_busy || !refused_.empty());
  return {found.begin(), found.end()};
}

void ActivityWatch::collect(std::unordered_set<int>& found) {
  std::array<epoll_event, 256> events;  // NOLINT(*-member-init): epoll_wait fills it
  // Busy connections come back at the end of the queue, so once through is enough.
  for (std::size_t taken = 0; taken <= all_.size(); taken += events.size()) {
    const int count = std::max(0, epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), 0));
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count)))
      found.insert(static_cast<int>(event.data.fd));
    if (count < std::ssize(events)) return;
  }
}

// Either the timer wakes the loop, or the first bytes do.
void ActivityWatch::set_timer(bool on) {
  if (!on && !timer_is_on_) return;
  on ? timer_.expire_at(std::chrono::steady_clock::now() + interval) : timer_.cancel();
  if (std::exchange(timer_is_on_, on) != on) poller_.mute(epoll_.get(), on);
}

}  // namespace askbus::net
