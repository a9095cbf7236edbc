#pragma once

#include <askbus/detail/mail.hpp>
#include <askbus/detail/spin_lock.hpp>
#include <askbus/detail/weak_list.hpp>
#include <askbus/error.hpp>
#include <askbus/time.hpp>

#include <atomic>
#include <mutex>

namespace askbus::detail {

class Pending;

/// Whoever waits for an ask's answer, as its handler sees them: a Future in this process, or another env.
/// Any thread may call it, and the first answer counts.
class ReplyChannel {
 public:
  virtual ~ReplyChannel() = default;

  /// A handler is about to run, in time. Returns false if nobody waits for it any more.
  virtual bool begin() = 0;

  virtual void reply(const Payload& value) = 0;
  virtual void fail(const Error& cause) = 0;

  /// As fail(), for an ask that no handler got. A caller in another env has no copy of `message`, and gets it back.
  virtual void turn_away(const Error& cause, const Payload& /*message*/) { fail(cause); }

  /// The ask was turned away. Returns true if it will be tried elsewhere, so that it has not failed and is no dead
  /// letter.
  virtual bool hand_back(const Error& /*cause*/) { return false; }

  /// The endpoint of this process that asked, if any.
  [[nodiscard]] virtual std::shared_ptr<Recipient> caller() const { return nullptr; }

  [[nodiscard]] TimePoint deadline() const { return deadline_; }

  /// A stream has no deadline, and the asks that its producer makes have the usual one.
  [[nodiscard]] virtual bool passes_deadline_on() const { return true; }

  /// Whether the caller has stopped waiting.
  [[nodiscard]] bool withdrawn() const { return withdrawn_; }

  /// Has `ask` cancelled when this one is. Returns false if this one already was.
  bool add_dependent(const std::shared_ptr<Pending>& ask);

 protected:
  using Asks = std::vector<std::shared_ptr<Pending>>;

  /// Under the mutex. Returns the dependents, if `cancelled`. After a timeout they need nothing, as they share the
  /// deadline.
  Asks withdraw(bool cancelled);

  /// The cause as the caller is told it, where `begun` says that begin() has said yes.
  static Error as_told(const Error& cause, bool begun);

  TimePoint deadline_ = never;
  mutable SpinLock mutex_;

 private:
  std::atomic<bool> withdrawn_ = false;
  bool cancelled_ = false;
  std::unique_ptr<WeakList<Pending>> dependents_;
};

}  // namespace askbus::detail
