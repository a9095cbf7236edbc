#include "net/poller.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <span>
#include <system_error>
#include <utility>

#include "net/epoll.hpp"

namespace askbus::net {
namespace {

int milliseconds_until(TimePoint deadline) {
  const Duration left = std::clamp<Duration>(deadline - std::chrono::steady_clock::now(), {}, std::chrono::hours(1));
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

}  // namespace

Poller::Poller(bool spins, std::function<void(bool)> on_wait)
    : spins_(spins),
      on_wait_(std::move(on_wait)),
      epoll_(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"),
      wake_up_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {}

void Poller::watch(int descriptor, Read read, bool gives_way) {
  gives_way = gives_way && sleepers_ != nullptr;
  watched_[descriptor] = {.read = std::move(read), .gives_way = gives_way};
  try {
    if (gives_way) sleepers_->add(descriptor);  // First, since the kernel wakes the sets in this order.
    if (!epoll_control(epoll_, EPOLL_CTL_ADD, descriptor, gives_way ? EPOLLIN | EPOLLEXCLUSIVE : EPOLLIN))
      throw std::system_error(errno, std::generic_category(), "epoll_ctl");
  } catch (...) {
    forget(descriptor);
    throw;
  }
  revisit(descriptor);
}

void Poller::forget(int descriptor) {
  epoll_control(epoll_, EPOLL_CTL_DEL, descriptor, 0);
  if (const auto entry = watched_.extract(descriptor); entry && entry.mapped().gives_way) sleepers_->remove(descriptor);
}

void Poller::mute(int descriptor, bool muted) {
  epoll_control(epoll_, EPOLL_CTL_MOD, descriptor, muted ? 0 : std::uint32_t{EPOLLIN});
}

void Poller::revisit(int descriptor) {
  const auto found = watched_.find(descriptor);
  if (found != watched_.end() && !std::exchange(found->second.listed, true)) ready_.push_back(descriptor);
}

void Poller::revisit_all_that_give_way() {
  for (const auto& [descriptor, watched] : watched_) {
    if (watched.gives_way) revisit(descriptor);
  }
}

void Poller::sleep(TimePoint deadline, const std::function<bool(TimePoint)>& enough) {
  const auto ready = [&](TimePoint now) {
    on_wait_(true);
    return state_ == State::woken || now >= deadline || enough(now) || poll(0);
  };
  if (!has_had_traffic_.get()) spin_policy_.go_on();
  has_had_traffic_.set(false);
  if (!spins_ || !spin_policy_.spin(ready)) {
    on_wait_(false);
    State busy = State::busy;
    if (state_.compare_exchange_strong(busy, State::asleep)) poll(milliseconds_until(deadline));
    spin_policy_.woke();
  }
  // It reads the waker's write, so that what it queued before is visible.
  if (state_.exchange(State::busy) == State::woken) note_traffic();
}

void Poller::read() {
  collect();
  reading_.swap(ready_);
  for (const int descriptor : reading_) {
    const auto found = watched_.find(descriptor);
    if (found == watched_.end()) continue;
    found->second.listed = false;
    if (found->second.read()) revisit(descriptor);
  }
  reading_.clear();
  if (after_read_) after_read_();
}

void Poller::wake() {
  if (state_.exchange(State::woken) == State::asleep) eventfd_write(wake_up_.get(), 1);
}

void Poller::collect() {
  std::array<epoll_event, 64> events;  // NOLINT(*-member-init): epoll_wait fills it
  const int count = std::max(0, epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), 0));
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count))) revisit(event.data.fd);
}

// It takes no event, so another thread may be reading meanwhile.
bool Poller::poll(int timeout_ms) {
  std::array<pollfd, 2> both{{{.fd = epoll_.get(), .events = POLLIN}, {.fd = wake_up_.get(), .events = POLLIN}}};
  if (::poll(both.data(), both.size(), timeout_ms) <= 0) return false;
  if (eventfd_t count = 0; both.back().revents != 0) eventfd_read(wake_up_.get(), &count);
  return true;
}

}  // namespace askbus::net
