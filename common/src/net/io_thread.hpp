#pragma once

#include <sys/types.h>
#include <zmq.hpp>

#include <atomic>
#include <cstdint>

namespace askbus::net {

/// The I/O thread of one libzmq context, which this must outlast.
///
/// Each time it is woken it takes a core from whoever is there, which from another core costs an interrupt. A thread
/// that is only spinning yields within a microsecond anyway, so meanwhile the I/O thread waits its turn.
class IoThread {
 public:
  enum class Parking : std::uint8_t { no, soon, parked };

  /// libzmq has no call that gives its threads, but this one frees the frames that it has sent. For whoever sends.
  void learn_from(zmq::message_t& frame) {
    if (id_ == 0) [[unlikely]] {
      mark(frame);
    }
  }

  /// One thread calls it, while the context lasts. A scheduling policy that the user has set is left alone.
  void wait_its_turn(bool waits);

  /// 0 while it is not known.
  [[nodiscard]] pid_t id() const { return id_; }

  /// When the I/O thread frees this frame, it waits there for as long as keep_parked() says. One at a time.
  zmq::message_t parking_frame();
  void keep_parked(bool keeps);
  [[nodiscard]] Parking parking() const { return parking_; }

 private:
  void mark(zmq::message_t& frame);

  std::atomic<pid_t> id_ = 0;
  std::atomic<Parking> parking_ = Parking::no;
  std::atomic<bool> kept_parked_ = false;
  bool waits_ = false;
  bool policy_changed_ = false;
};

}  // namespace askbus::net
