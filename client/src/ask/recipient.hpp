#pragma once

#include <askbus/address.hpp>
#include <askbus/detail/pending.hpp>
#include <askbus/options.hpp>

#include "ask/headers.hpp"
#include "exec/executor.hpp"

namespace askbus::detail {

inline constexpr std::string_view poison_pill_type = "askbus.PoisonPill";
inline constexpr std::string_view stop_type = "askbus.Stop";

struct ClassLatencies;

/// What goes with a message as it is posted.
struct SendContext {
  LocalSender* sender = nullptr;
  const std::shared_ptr<Pending>& pending;  ///< Null for a send.
  const std::shared_ptr<const Headers>& headers;

  /// For another env only: it is a send all the same, and `pending` ends when an inbox has taken it.
  bool is_receipt = false;
  bool is_for_service = false;  ///< Which counts it, so that its env does not.
};

/// Requests that overtake mail. The last two are answered when the endpoint has ended.
enum class Signal : std::uint8_t {
  stop,
  watch,
  graceful_stop,  ///< A watch, and a PoisonPill behind the mail.
};

/// How a recipient's queue stands. Loads are fractions of a limit.
struct Pressure {
  double load = 0;
  double hard_load = 0;
  std::uint64_t progress = 0;  ///< Changes whenever it moves, or whatever holds it does.
  bool awaiting = false;       ///< It takes no mail until some ask of its own is answered.
};

inline double fraction_of(const QueueLimit& limit, std::size_t messages, std::size_t bytes) {
  return std::max(static_cast<double>(messages) / static_cast<double>(limit.messages),
                  static_cast<double>(bytes) / static_cast<double>(limit.bytes));
}

/// What a ref posts to: an endpoint of this env, or the way to one in another. Any thread may call it.
class Recipient {
 public:
  Recipient(std::shared_ptr<Runtime> runtime, std::string path, std::uint64_t uid)
      : runtime_(std::move(runtime)), path_(std::move(path)), uid_(uid) {}
  virtual ~Recipient() = default;
  Recipient(const Recipient&) = delete;
  Recipient& operator=(const Recipient&) = delete;

  /// The env that posts through it, which is not always the one that it is in.
  [[nodiscard]] Runtime& runtime() const { return *runtime_; }
  [[nodiscard]] const std::shared_ptr<Runtime>& shared_runtime() const { return runtime_; }

  [[nodiscard]] virtual const EnvId& env() const = 0;
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uint64_t uid() const { return uid_; }
  [[nodiscard]] virtual std::string uri() const { return Uri{env().name, env().address, path_}.to_string(); }

  /// Never waits. What it cannot take becomes a dead letter. Returns the overdraft: if the queue is now over its
  /// limit, this message's share of that limit, and otherwise 0.
  virtual double deliver(const Payload& message, const SendContext& context) = 0;

  /// The same for another path of its env, with no recipient made for that. Gives nothing for one of this env.
  virtual std::optional<double> deliver_beside(const wire::Route& /*route*/, const Payload& /*message*/,
                                               const SendContext& /*context*/) {
    return std::nullopt;
  }

  /// `watcher` is null for a stop.
  virtual void signal(Signal /*signal*/, const std::shared_ptr<Pending>& watcher) {
    if (watcher) watcher->fail({ErrorCode::invalid_argument, uri() + " is not an endpoint"});
  }

  [[nodiscard]] virtual bool has_room() const { return true; }
  [[nodiscard]] virtual Pressure pressure() const { return {}; }

  /// Answers `waiter` once the queue has drained well below its limit, or at once if it has room.
  virtual void tell_when_room(const std::shared_ptr<Pending>& waiter) { waiter->reply({}); }

  /// Whether it is full of nothing but suspended handlers, which may be waiting for the next message.
  [[nodiscard]] virtual bool may_await_mail() const { return false; }

  /// What is wrong with the way there, if anything is known to be.
  [[nodiscard]] virtual std::string trouble() const { return {}; }

  /// Something that was posted to it has failed.
  void count_failure() const {
    if (failures_ != nullptr) ++*failures_;
  }

 protected:
  std::atomic<std::uint64_t>* failures_ = nullptr;  ///< Those of its env, service or topic, which it keeps.

 private:
  std::shared_ptr<Runtime> runtime_;
  std::string path_;
  std::uint64_t uid_;
};

/// A recipient in this env that also sends, asks and is called back, in turns of its own.
class LocalSender : public Recipient, public SerialExecutor, public std::enable_shared_from_this<LocalSender> {
 public:
  using Recipient::Recipient;

  // Only its turn calls these.

  /// It has posted `overdraft` past the limit of `target`, and is to give way for that.
  virtual void overdrew(const std::shared_ptr<Recipient>& target, double overdraft) = 0;

  /// Whether it would begin to give way, if it overdrew now.
  [[nodiscard]] virtual bool would_give_way() const = 0;

  /// Its thread blocks for `pending`, or with null has stopped.
  virtual void set_blocked(const Pending* pending) = 0;

  ClassLatencies* latencies = nullptr;  ///< Set before it is shared. Null under /system.
};

/// Answers those who have waited for room. No lock may be held.
inline void wake_all(const std::vector<std::shared_ptr<Pending>>& waiters) {
  for (const auto& waiter : waiters) waiter->reply({});
}

/// Starts something for a thread or an endpoint to wait on, which ends on reply() or after `limit`.
template <class T = void>
std::shared_ptr<PendingReply<T>> make_promise(std::shared_ptr<Recipient> about, std::string subject, Duration limit) {
  auto promise = std::make_shared<PendingReply<T>>();
  Pending::start(promise, std::move(about), std::move(subject), limit);
  return promise;
}

template <class T>
void fulfil(ReplyChannel& promise, T value) {
  promise.reply(payload_of(value, reply_type<T, true>));
}

}  // namespace askbus::detail
