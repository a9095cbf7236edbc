#pragma once

#include <askbus/limits.hpp>
#include <askbus/time.hpp>

#include <zmq.hpp>

#include <functional>

namespace askbus::net {

/// libzmq mallocs each frame that it receives. When a burst of them has been freed, glibc gives the top of that heap
/// back to the kernel, and takes a page fault for every 4 KiB of the next. Keeping the topmost frame for a moment
/// prevents that, and leaves the settings of the process's malloc alone. It belongs to its loop's thread.
class HeapPin {
 public:
  void consider(zmq::message_t& frame) {
    // Smaller frames cause few faults. Larger ones are too much to keep.
    if (frame.size() < 8 * kib || frame.size() > 4 * mib) return;
    if (kept_.empty() || std::less()(kept_.data(), frame.data())) kept_.copy(frame);
  }

  /// To be called often.
  void expire(TimePoint now) {
    if (now < next_expiry_) return;
    next_expiry_ = now + std::chrono::seconds(1);
    kept_.rebuild();
  }

 private:
  zmq::message_t kept_;
  TimePoint next_expiry_;
};

}  // namespace askbus::net
