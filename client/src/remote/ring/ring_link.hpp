#pragma once

#include <deque>

#include "remote/ring/ring_memory.hpp"
#include "wire/frame.hpp"

namespace askbus::detail {

/// One end of a pair of rings. Its socket carries no frames: a byte on it wakes the other side, and its closing tells
/// of that side's end. It belongs to the poll loop.
class RingLink {
 public:
  /// Sessions cut what is larger into pieces.
  static constexpr std::size_t largest_frame = wire::max_frame_size(0);

  RingLink(net::Descriptor socket, const net::Descriptor& file, bool has_made_file)
      : socket_(std::move(socket)),
        memory_(file),
        writer_(memory_.ring(has_made_file)),
        reader_(memory_.ring(!has_made_file)) {}
  ~RingLink();
  RingLink(const RingLink&) = delete;
  RingLink& operator=(const RingLink&) = delete;

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  /// What finds the ring full waits here. Returns false if the frame was dropped. Throws bad_message.
  bool send(std::string_view header, std::string_view payload);

  /// Writes what waits, as far as there is room. Throws bad_message.
  void flush();

  [[nodiscard]] bool has_more() const { return reader_.has_more(); }

  /// As RingReader's. Call end_reading() after the last.
  std::string_view read(std::span<char> buffer) { return reader_.read(buffer); }
  void end_reading();

  /// Has the next frame ring the bell.
  void sleep() { reader_.sleep(); }

  /// The socket can be read.
  void answer_bell();

  /// The other side has closed its socket. Its last frames may be unread.
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool has_ended_on_purpose() const { return reader_.is_closed(); }

 private:
  void ring_bell() const;

  net::Descriptor socket_;
  RingMemory memory_;
  RingWriter writer_;
  RingReader reader_;
  std::deque<wire::Buffer> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool has_ended_ = false;
};

}  // namespace askbus::detail
