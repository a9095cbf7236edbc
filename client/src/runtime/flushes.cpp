#include "runtime/flushes.hpp"

#include "runtime/groups/groups.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

Future<std::size_t> Flushes::start(const std::shared_ptr<Recipient>& anchor) {
  Runtime& runtime = anchor->runtime();
  const auto given_up = make_promise<std::size_t>(anchor, "flush", forever);
  const auto delivered = make_promise(anchor, {}, forever);
  std::unique_lock lock(mutex_);
  const std::uint64_t before = reported_;
  lock.unlock();
  delivered->then_at_once(make_job([self = shared_from_this(), &runtime, given_up, before] {
    std::unique_lock lock(self->mutex_);
    const std::uint64_t now = self->reported_ = runtime.dead_letters().count();
    lock.unlock();
    fulfil<std::size_t>(*given_up, now - before);
  }));
  // Groups wait for acknowledgements, which a flush of the transport asks for at once.
  if (const auto transport = runtime.directory()) transport->flush(make_promise(anchor, {}, forever));
  runtime.groups().keep_until_posted({nullptr, [&runtime, delivered](void*) {
                                        const std::shared_ptr<Transport> transport = runtime.transport();
                                        transport ? transport->flush(delivered) : delivered->reply({});
                                      }});
  return Future<std::size_t>(given_up);
}

}  // namespace askbus::detail
