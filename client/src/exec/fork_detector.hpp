#pragma once

#include <pthread.h>

#include <atomic>

namespace askbus::detail {

/// Tells whether this process is a fork of the one that made it, with no system call. Any thread may call it.
class ForkDetector {
 public:
  ForkDetector() {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  }

  // Relaxed, since the count changes only while its process has one thread.
  [[nodiscard]] bool has_forked() const { return forks.load(std::memory_order_relaxed) != forks_at_birth_; }

 private:
  static inline std::atomic<unsigned> forks = 0;

  unsigned forks_at_birth_ = forks;
};

}  // namespace askbus::detail
