#include "thread.hpp"

#include <pthread.h>

namespace askbus {

SignalsBlocked::SignalsBlocked() {
  sigset_t signals;
  sigfillset(&signals);
  // These are about the thread itself: its faults, its writes, and a profiler's samples.
  for (const int own : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGPIPE, SIGPROF})
    sigdelset(&signals, own);
  pthread_sigmask(SIG_BLOCK, &signals, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

}  // namespace askbus
