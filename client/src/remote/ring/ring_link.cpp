#include "remote/ring/ring_link.hpp"

#include <sys/socket.h>

namespace askbus::detail {

RingLink::~RingLink() {
  writer_.close();
  shutdown(socket_.get(), SHUT_RDWR);  // A child of this process may have the socket too.
}

bool RingLink::send(std::string_view header, std::string_view payload) {
  constexpr std::size_t most_waiting = wire::largest_window;
  const std::size_t size = header.size() + payload.size();
  if (size > largest_frame || waiting_bytes_ >= most_waiting) return false;
  if (waiting_.empty() && writer_.write(header, payload)) {
    if (writer_.must_wake_reader()) ring_bell();
    return true;
  }
  wire::Buffer frame;
  frame.reserve(size);
  frame.write(header);
  frame.write(payload);
  waiting_.push_back(std::move(frame));
  waiting_bytes_ += size;
  flush();
  return true;
}

void RingLink::flush() {
  if (waiting_.empty()) return;
  for (bool has_asked = false; !waiting_.empty();) {
    if (writer_.write(waiting_.front().view(), {})) {
      waiting_bytes_ -= waiting_.front().size();
      waiting_.pop_front();
      has_asked = false;
    } else if (std::exchange(has_asked, true)) {
      break;
    } else {
      writer_.wait_for_room();
    }
  }
  if (writer_.must_wake_reader()) ring_bell();
}

void RingLink::end_reading() {
  if (reader_.release()) ring_bell();
}

void RingLink::answer_bell() {
  std::array<char, 256> bells;  // NOLINT(*-member-init): nothing reads it
  const ssize_t count = recv(socket_.get(), bells.data(), bells.size(), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) has_ended_ = true;
}

// If the socket is full, the other side has bells enough.
void RingLink::ring_bell() const { ::send(socket_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

}  // namespace askbus::detail
