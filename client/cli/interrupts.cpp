#include "interrupts.hpp"

#include <askbus/logging.hpp>

#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace askbus::cli {
namespace {

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

Interrupts::Interrupts() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  listener_ = std::jthread([this] { listen(); });
}

Interrupts::~Interrupts() {
  finished_ = true;
  pthread_kill(listener_.native_handle(), SIGINT);
}

void Interrupts::ready(std::string_view address_or_name) {
  defer();
  std::fputs(("ready " + printable(address_or_name) + "\n").c_str(), stderr);
}

bool Interrupts::sleep_until(std::chrono::steady_clock::time_point time) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  // Some builds of libstdc++ overflow on the furthest deadlines.
  time = std::min(time, std::chrono::steady_clock::now() + std::chrono::years(100));
  std::condition_variable_any().wait_until(lock, token(), time, [] { return false; });
  return !token().stop_requested();
}

void Interrupts::listen() {
  const sigset_t signals = stop_signals();
  int signal = 0;
  sigwait(&signals, &signal);
  if (ready_ && !finished_) {
    stop_.request_stop();
    constexpr timespec patience{.tv_sec = 10};  // A write to a pipe that nobody empties never returns.
    sigtimedwait(&signals, nullptr, &patience);
  }
  if (!finished_) std::_Exit(128 + signal);
}

}  // namespace askbus::cli
