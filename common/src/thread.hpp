// How askbus starts its threads, and how they wait.
#pragma once

#include <askbus/time.hpp>

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

namespace askbus {

/// While it lives, the calling thread and those that it starts take no signal that is meant for the whole process.
class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

/// Starts a thread that leaves signals to the threads of the application. Throws std::system_error.
template <class Function>
std::jthread start_thread(Function function) {
  const SignalsBlocked inherited;
  return std::jthread(std::move(function));
}

/// Has `wait` wait until `deadline`, which may be `never`, or until it returns true. A libstdc++ that was built without
/// pthread_cond_clockwait turns a deadline into the wall clock's time, which overflows for a far one. So it gets a day
/// at a time.
template <class Wait>
void wait_in_steps(TimePoint deadline, const Wait& wait) {
  for (TimePoint step = TimePoint::min(); step < deadline;) {
    step = std::min(deadline, std::chrono::steady_clock::now() + std::chrono::days(1));
    if (wait(step)) return;
  }
}

}  // namespace askbus
