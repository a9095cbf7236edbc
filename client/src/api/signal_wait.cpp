#include "api/signal_wait.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <csignal>
#include <mutex>

#include "net/descriptor.hpp"

namespace askbus::detail {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM};

/// A signal's action is the whole process's, and a handler can reach nothing but a static. So this is the one in
/// askbus.
class SignalTrap {
 public:
  SignalTrap() {
    const std::scoped_lock lock(shared().mutex);
    if (shared().waiters++ > 0) return;
    eventfd_t count = 0;
    eventfd_read(descriptor(), &count);
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) {
      const int saved = errno;
      eventfd_write(descriptor(), 1);
      errno = saved;
    };
    action.sa_flags = SA_RESTART;
    for (std::size_t index = 0; index < stop_signals.size(); ++index)
      sigaction(stop_signals.at(index), &action, &shared().earlier.at(index));
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): the constructor has made what shared() returns
  ~SignalTrap() {
    const std::scoped_lock lock(shared().mutex);
    if (--shared().waiters > 0) return;
    for (std::size_t index = 0; index < stop_signals.size(); ++index)
      sigaction(stop_signals.at(index), &shared().earlier.at(index), nullptr);
  }

  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;

  /// Readable from the first signal on.
  static int descriptor() { return shared().event.get(); }

 private:
  struct Shared {
    net::Descriptor event{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
    std::mutex mutex;
    int waiters = 0;
    std::array<struct sigaction, stop_signals.size()> earlier{};
  };

  static Shared& shared() {
    static Shared one;
    return one;
  }
};

}  // namespace

bool wait_for_signal(Pending& other) {
  const auto ended = std::make_shared<net::Descriptor>(eventfd(0, EFD_CLOEXEC), "eventfd");
  other.then_at_once(make_job([ended] { eventfd_write(ended->get(), 1); }));
  const SignalTrap trap;

  // The program may have blocked them in every thread.
  sigset_t during_wait;
  pthread_sigmask(SIG_BLOCK, nullptr, &during_wait);
  for (const int signal : stop_signals) sigdelset(&during_wait, signal);
  std::array<pollfd, 2> events{
      {{.fd = SignalTrap::descriptor(), .events = POLLIN}, {.fd = ended->get(), .events = POLLIN}}};
  TEMP_FAILURE_RETRY(ppoll(events.data(), events.size(), nullptr, &during_wait));
  return events.front().revents != 0;
}

}  // namespace askbus::detail
