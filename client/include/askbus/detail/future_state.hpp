#pragma once

#include <askbus/detail/job.hpp>
#include <askbus/detail/reply_channel.hpp>

#include <condition_variable>
#include <mutex>

namespace askbus::detail {

class LocalSender;
class Runtime;
class Sentry;
class SerialExecutor;

/// Throws invalid_argument on a thread that must not wait.
void check_may_block();

/// The consumer's side of something that ends exactly once: whether it has, how, and who is to hear of it.
/// Any thread that holds a pointer to it may call it.
class FutureState : public ReplyChannel {
 public:
  ~FutureState() override;

  [[nodiscard]] bool done() const { return done_; }

  /// Like done(), but once it has said yes, taking the value is no longer a blocking wait.
  bool poll() { return done() && (seen_done_ = true); }

  /// Blocks. Throws on a thread that must not.
  bool wait(Duration limit);

  /// Runs `job` once this has ended: in the turn of the endpoint that calls this, or else on the pool.
  void then(std::unique_ptr<Job> job);
  void then_on_pool(std::unique_ptr<Job> job);
  void then_on(std::shared_ptr<SerialExecutor> executor, std::unique_ptr<Job> job);

  /// On whichever thread ends it, which may be the poll loop.
  void then_at_once(std::unique_ptr<Job> job);

  /// Its Future is gone, so no other thread can be taking the value.
  void has_one_taker() { one_taker_ = true; }

  /// Once done: the error without the subject, or null.
  [[nodiscard]] const Error* cause() const { return cause_.get(); }
  [[nodiscard]] Error error() const { return explain(*cause_); }

  /// What it is about. Null for what belongs to no env.
  [[nodiscard]] const std::shared_ptr<Recipient>& target() const { return target_; }
  [[nodiscard]] std::shared_ptr<Recipient> caller() const override;

 protected:
  /// Marks it done, releases the lock, and tells the consumer.
  void complete(std::unique_lock<SpinLock>& lock);

  /// Throws the error, or if the value has been taken before.
  void claim_value();

  [[nodiscard]] virtual Error explain(const Error& cause) const = 0;

  /// The thread of `endpoint` is about to block for this.
  virtual void block(LocalSender& endpoint) = 0;
  [[nodiscard]] Runtime* runtime() const;

  std::shared_ptr<Recipient> target_;
  std::shared_ptr<LocalSender> caller_;
  std::unique_ptr<Error> cause_;

 private:
  enum class Where : std::uint8_t { at_once, pool, executor };

  void attach(std::unique_ptr<Job> job, Where where, std::shared_ptr<SerialExecutor> executor);
  void dispatch(std::unique_ptr<Job> job, Where where, SerialExecutor* executor) const;
  void stand_sentry(Sentry& sentry);
  void sleep_until(TimePoint deadline);

  std::unique_ptr<Job> job_;
  std::shared_ptr<SerialExecutor> executor_;  // Null if the job is the caller's, which saves two atomic steps.
  std::unique_ptr<std::condition_variable_any> sleepers_;
  Sentry* sentry_ = nullptr;  // Where one more sleeps.
  std::atomic<bool> done_ = false;
  std::atomic<bool> seen_done_ = false;
  std::atomic<bool> taken_ = false;
  bool has_consumer_ = false;
  bool one_taker_ = false;
  Where where_ = Where::at_once;
};

}  // namespace askbus::detail
