#pragma once

#include <askbus/future.hpp>

#include <mutex>

#include "ask/absent_recipient.hpp"
#include "system/extension.hpp"

namespace askbus::detail {

/// Flushes an env's outgoing mail, and counts the dead letters since the last time. Any thread may call it.
class Flushes : public std::enable_shared_from_this<Flushes> {
 public:
  Future<std::size_t> start(Runtime& runtime, const Outbound& outbound) {
    const auto anchor = about(runtime);
    const auto given_up = make_promise<std::size_t>(anchor, "flush", forever);
    const auto delivered = make_promise(anchor, {}, forever);
    std::unique_lock lock(mutex_);
    delivered->then_at_once(make_job([self = shared_from_this(), &runtime, given_up, before = reported_] {
      std::unique_lock lock(self->mutex_);
      const std::uint64_t now = self->reported_ = runtime.dead_letters().count();
      lock.unlock();
      fulfil<std::size_t>(*given_up, now - before);
    }));
    lock.unlock();

    // Extensions may wait for acknowledgements, which a flush of the transport asks for at once.
    const std::shared_ptr<Transport> transport = outbound.transport;
    if (transport && !runtime.options().brokers.empty()) transport->flush(make_promise(anchor, {}, forever));
    outbound.flush_extensions(
        [transport, delivered] { transport ? transport->flush(delivered) : delivered->reply({}); });
    return Future<std::size_t>(given_up);
  }

 private:
  std::mutex mutex_;
  std::uint64_t reported_ = 0;  // The count of dead letters when a flush last completed.
};

}  // namespace askbus::detail
