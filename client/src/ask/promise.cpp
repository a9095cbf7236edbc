#include <askbus/promise.hpp>

#include <mutex>

#include "ask/current_turn.hpp"
#include "ask/exceptions.hpp"
#include "ask/runtime.hpp"

namespace askbus::detail {

struct PromiseCore::Cancellation {
  void end(bool is_cancelled) {
    std::unique_lock lock(mutex);
    cancelled = is_cancelled;
    auto due = std::exchange(callbacks, std::nullopt);
    lock.unlock();
    for (auto& callback : *due) settle(std::move(callback), is_cancelled);
  }

  /// Even one that is not called holds users' objects, which the poll loop must not destroy.
  void settle(std::function<void()> callback, bool calls) const {
    auto quietly = [callback = std::move(callback), calls, log_to = runtime] {
      try {
        if (calls) callback();
      } catch (...) {
        if (log_to) log_to->log().error("a callback threw: ", what(std::current_exception()));
      }
    };
    this_thread().runs_user_code || !runtime ? quietly() : run_on(*runtime->engine().pool(), std::move(quietly));
  }

  std::shared_ptr<Runtime> runtime;
  std::mutex mutex;
  std::optional<std::vector<std::function<void()>>> callbacks{std::in_place};  ///< Until it has ended.
  bool cancelled = false;
};

PromiseCore::PromiseCore(std::shared_ptr<Pending> its_pending)
    : pending(std::move(its_pending)), cancellation_(std::make_shared<Cancellation>()) {
  pending->observe([cancellation = cancellation_, weak = std::weak_ptr(pending)](const Error* /*cause*/) {
    const std::shared_ptr<Pending> ended = weak.lock();
    cancellation->end(ended && ended->withdrawn());
  });
  const CurrentTurn& turn = current_turn();
  if (turn.sender == nullptr) return;
  cancellation_->runtime = turn.sender->shared_runtime();
  ReplyChannel* const ask = turn.message != nullptr ? turn.message->reply_to.get() : nullptr;
  const bool has_deadline = ask != nullptr && ask->deadline() != never;
  Pending::start(pending, turn.sender->shared_from_this(), "a Promise",
                 has_deadline ? ask->deadline() - turn.sender->runtime().now() : forever);
  if (ask != nullptr && !ask->add_dependent(pending)) pending->cancel("the ask being handled was cancelled");
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
PromiseCore::~PromiseCore() {
  if (!pending->done()) pending->fail({ErrorCode::handler_failed, "it was dropped before it was completed", true});
}

void PromiseCore::reply(const Payload& value) {
  if (!has_value_.exchange(true)) pending->reply(value);
}

void PromiseCore::on_cancel(std::function<void()> callback) {
  std::unique_lock lock(cancellation_->mutex);
  if (cancellation_->callbacks) return cancellation_->callbacks->push_back(std::move(callback));
  const bool cancelled = cancellation_->cancelled;
  lock.unlock();
  cancellation_->settle(std::move(callback), cancelled);
}

}  // namespace askbus::detail
