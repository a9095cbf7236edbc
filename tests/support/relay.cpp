#include "support/relay.hpp"

#include <askbus/limits.hpp>

#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace askbus::test {
namespace {

TimePoint now() { return std::chrono::steady_clock::now(); }

}  // namespace

Relay::Relay(int from, int to, Bottleneck& bottleneck, Observer on_carried)
    : bottleneck_(bottleneck),
      on_carried_(std::move(on_carried)),
      reader_([this, from] { read_from(from); }),
      writer_([this, to] { write_to(to); }) {}

Relay::~Relay() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  wake_reader_.notify_one();
  wake_writer_.notify_one();
}

void Relay::read_from(int socket) {
  for (std::string buffer;;) {
    buffer.resize(bottleneck_.shape().packet_size());
    const ssize_t count = std::max<ssize_t>(recv(socket, buffer.data(), buffer.size(), 0), 0);
    if (!push(buffer.substr(0, static_cast<std::size_t>(count))) || count == 0) return;
  }
}

void Relay::write_to(int socket) {
  for (std::optional<std::string> bytes; (bytes = pop()) && !bytes->empty();) {
    if (dark_) continue;
    on_carried_(*bytes);
    if (send(socket, bytes->data(), bytes->size(), MSG_NOSIGNAL) != std::ssize(*bytes)) break;
  }
  if (!dark_) shutdown(socket, SHUT_WR);
}

bool Relay::push(std::string bytes) {
  // Only a receiver that does not read fills this. The floor is for links that hold next to nothing.
  const std::size_t capacity = std::max(bottleneck_.shape().capacity(), 64 * kib);
  std::unique_lock lock(mutex_);
  wake_reader_.wait(lock, [&] { return stopping_ || bytes_held_ < capacity; });

  const Bottleneck::Passage passage = bottleneck_.schedule(bytes.size(), now());
  bytes_held_ += bytes.size();
  packets_.push_back({std::move(bytes), passage.arrives});
  if (packets_.size() == 1) wake_writer_.notify_one();
  if (passage.admitted > now()) wake_reader_.wait_until(lock, passage.admitted, [this] { return stopping_; });
  return !stopping_;
}

std::optional<std::string> Relay::pop() {
  std::unique_lock lock(mutex_);
  wake_writer_.wait(lock, [this] { return stopping_ || !packets_.empty(); });
  if (stopping_) return std::nullopt;
  const TimePoint arrives = packets_.front().arrives;
  if (arrives > now() && wake_writer_.wait_until(lock, arrives, [this] { return stopping_; })) return std::nullopt;

  std::string bytes = std::move(packets_.front().bytes);
  packets_.pop_front();
  bytes_held_ -= bytes.size();
  wake_reader_.notify_one();
  return bytes;
}

}  // namespace askbus::test
