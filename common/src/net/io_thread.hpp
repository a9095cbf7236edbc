#pragma once

#include <sys/types.h>
#include <zmq.hpp>

#include <atomic>

namespace askbus::net {

/// The I/O thread of one libzmq context, which this must outlast.
///
/// Each time it is woken it takes a core from whoever is there, which from another core costs an interrupt. A thread
/// that is only spinning yields within a microsecond anyway, so meanwhile the I/O thread waits its turn.
class IoThread {
 public:
  /// libzmq has no call that gives its threads, but this one frees the frames that it has sent. For whoever sends.
  void learn_from(zmq::message_t& frame) {
    if (id_ == 0) [[unlikely]] {
      mark(frame);
    }
  }

  /// One thread calls it, while the context lasts. A scheduling policy that the user has set is left alone.
  void wait_its_turn(bool waits);

 private:
  void mark(zmq::message_t& frame);

  std::atomic<pid_t> id_ = 0;
  bool waits_ = false;
  bool policy_changed_ = false;
};

}  // namespace askbus::net
