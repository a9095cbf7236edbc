#include "net/handshake_reaper.hpp"

#include <unistd.h>

#include <algorithm>

namespace askbus::net {
namespace {

/// When descriptors run short, so many of the newest strangers stay, since they may be about to say hello.
constexpr std::size_t spared = 16;

}  // namespace

HandshakeReaper::HandshakeReaper(std::function<void()> read_events)
    : read_events_(std::move(read_events)), descriptor_limit_(static_cast<std::size_t>(sysconf(_SC_OPEN_MAX))) {}

std::size_t HandshakeReaper::max_links() const {
  constexpr std::size_t most = 65'536;
  return std::min(most, descriptor_limit_ - std::min(descriptor_limit_ / 2, 8 * spared));
}

template <class Change>
void HandshakeReaper::update(int descriptor, const Change& change) {
  Seat& seat = seats_[descriptor];
  if (seat.since) strangers_.erase({*seat.since, descriptor});
  change(seat);
  if (seat.since && seat.links == 0) strangers_.emplace(*seat.since, descriptor);
  if (!seat.since && seat.links == 0) seats_.erase(descriptor);
}

// The system gives out the lowest free number. With none left, libzmq would try to accept without a pause.
void HandshakeReaper::accepted(int descriptor) {
  update(descriptor, [](Seat& seat) { seat.since = std::chrono::steady_clock::now(); });
  crowded_ = crowded_ || static_cast<std::size_t>(descriptor) + 2 * spared >= descriptor_limit_;
}

void HandshakeReaper::disconnected(int descriptor) {
  update(descriptor, [](Seat& seat) { seat.since.reset(); });
}

bool HandshakeReaper::link_opened(int descriptor) {
  read_events_();
  update(descriptor, [](Seat& seat) { ++seat.links; });
  return seats_.at(descriptor).since.has_value();
}

void HandshakeReaper::link_ended(int descriptor) {
  update(descriptor, [](Seat& seat) {
    --seat.links;
    if (seat.since) seat.since = std::chrono::steady_clock::now();  // It has that long to read why.
  });
}

void HandshakeReaper::tick(TimePoint now) {
  std::size_t surplus = std::exchange(crowded_, false) ? strangers_.size() - std::min(spared, strangers_.size()) : 0;
  while (!strangers_.empty() && (surplus > 0 || now - strangers_.begin()->first >= hello_timeout)) {
    cut(*strangers_.begin());
    surplus -= std::min<std::size_t>(surplus, 1);
  }
}

void HandshakeReaper::cut(Stay stay) {
  const auto still_there = [&] {
    read_events_();
    return strangers_.contains(stay);
  };
  if (cutter_.cut(stay.second, Cutter::How::shut_down, still_there)) disconnected(stay.second);
}

}  // namespace askbus::net
