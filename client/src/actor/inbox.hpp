#pragma once

#include <askbus/detail/job.hpp>

#include "ask/mount.hpp"

namespace askbus::detail {

/// One endpoint's queue, in three lanes: control signals overtake everything, and callbacks take turns with mail.
/// It also knows whether its endpoint is scheduled, so that one thread at a time gets to run it.
class Inbox {
 public:
  enum class Lane : std::uint8_t { control, callbacks };

  /// Bits, since g++ returns three bools by way of the stack, and reading them back stalls the core.
  struct Admission {
    bool taken : 1 = false;
    bool schedule : 1 = false;  ///< The caller must now have the endpoint run.
    bool crowded : 1 = false;
  };

  /// It starts out as scheduled, so that nothing runs until its endpoint is started.
  explicit Inbox(const EnvOptions& options) : options_(options) {}

  // Any thread may call these. What is not taken stays with the caller.

  /// What is taken `unless_ending` is ahead of all that is posted after mark_ending().
  Admission post(std::unique_ptr<Mail>& mail, Limit limit, bool unless_ending);
  Admission post(std::unique_ptr<Job>& job, Lane lane);

  /// Comes before a pill or a graceful stop is queued, and with a stop. A pill from another env counts only in its
  /// turn.
  void mark_ending();

  /// The next mark_ending() runs `job`, in place of any other.
  void when_ending(std::unique_ptr<Job> job);
  [[nodiscard]] bool ending() const { return ending_; }

  /// Watchers wait here and not as a signal each, so that those who give up leave nothing behind in an endpoint that
  /// is stuck. Returns whether it is the first, in which case the caller must see to it that they are taken.
  bool add_watcher(std::shared_ptr<ReplyChannel> watcher);
  std::vector<std::shared_ptr<ReplyChannel>> take_watchers();

  /// Why mail was not taken.
  [[nodiscard]] Error refusal() const;

  [[nodiscard]] bool has_room() const;

  /// Whether it is so far past any hard limit that even what is in a sender's window must be refused.
  [[nodiscard]] bool overflows() const;
  [[nodiscard]] Pressure pressure() const;
  void tell_when_room(const std::shared_ptr<Pending>& waiter);

  /// Whether it has mail, or is being run.
  [[nodiscard]] bool busy() const;

  /// The messages whose turn has not begun.
  [[nodiscard]] std::size_t count_waiting() const;

  /// Asks that have left the queue and are not yet answered. They count towards the hard limit.
  void count_unanswered(int change) { unanswered_ += change; }
  [[nodiscard]] std::size_t unanswered() const { return static_cast<std::size_t>(unanswered_); }
  void set_awaiting(bool awaiting) { awaiting_ = awaiting; }

  // The rest is for the thread that runs the endpoint.

  std::unique_ptr<Job> next_control();

  /// Gives null after each batch, so that one message gets its chance and neither lane can starve the other.
  std::unique_ptr<Job> next_callback();
  Mail* front();

  /// Between messages, while mail is open: puts these ahead of all other mail, past any limit.
  void put_first(IntrusiveQueue<Mail>& mails);

  /// Drops the first message of front().
  void pop();

  void note_progress();

  /// The bytes of a suspended handler's message stay on the counts from keep() until let_go().
  void keep(std::size_t bytes) { kept_bytes_ += bytes; }
  void let_go(std::size_t bytes);

  /// Whether anything but jobs is queued.
  bool has_messages();

  /// The endpoints whose asks are queued, each once, oldest first.
  std::vector<std::shared_ptr<Recipient>> asking_endpoints();

  /// Moves the mail of `asker`, up to its first ask, ahead of all other. Returns how many messages that is.
  std::size_t bring_forward(const Recipient& asker);

  /// Returns whether there is more to do, in which case it stays scheduled.
  bool end_turn(bool takes_mail);

  /// From now on mail is refused with `why`. Returns what was queued.
  IntrusiveQueue<Mail> close_mail(const Error& why);

  /// From now on signals are refused too. Returns the control signals that were queued.
  IntrusiveQueue<Job> close();

 private:
  struct Extras {
    WeakList<Pending> waiters;
    double handled_meanwhile = 0;  ///< While they waited, as a fraction of the limit.
    std::optional<Error> closed_because;
    std::unique_ptr<Job> when_ending;
    std::vector<std::shared_ptr<ReplyChannel>> watchers;
  };

  [[nodiscard]] bool is_at(Limit limit, const Mail& mail) const;
  void count_in(const Mail& mail);
  IntrusiveQueue<Mail> take_all();
  void settle(std::unique_lock<SpinLock>& lock);
  Extras& extras();

  // The mutex guards this part. The atomics in it are changed only under the mutex, and read without it as hints.
  // So aligned, what posters touch never shares a cache line with what the running thread reads for each message.
  alignas(16) mutable SpinLock mutex_;
  IntrusiveQueue<Mail> mail_;
  std::atomic<std::size_t> count_ = 0;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<std::size_t> hard_bytes_ = 0;  // Those of `bytes_` that can get mail refused: queued, and not local.
  bool scheduled_ = true;
  bool takes_mail_ = true;
  bool mail_closed_ = false;
  bool closed_ = false;
  std::atomic<int> unanswered_ = 0;
  const EnvOptions& options_;
  std::unique_ptr<Extras> extras_;
  IntrusiveQueue<Job> control_;
  IntrusiveQueue<Job> callbacks_;
  std::size_t kept_bytes_ = 0;  // The running thread's, and seldom used. Not yet in `bytes_`.
  std::atomic<bool> has_control_ = false;
  std::atomic<bool> has_callbacks_ = false;

  std::atomic<bool> ending_ = false;
  std::atomic<bool> awaiting_ = false;
  std::atomic<std::uint32_t> progress_ = 0;  // Written only by the running thread, like the next.
  std::atomic<std::uint32_t> begun_ = 0;     // Messages that front() has given and that `count_` still includes.

  // Only the running thread uses this part, and the poster that schedules it, which saves it taking the lock again.
  IntrusiveQueue<Mail> taken_;
  IntrusiveQueue<Job> taken_callbacks_;
  bool mail_is_due_ = false;
  std::uint32_t popped_count_ = 0;
  std::size_t popped_bytes_ = 0;
  std::size_t popped_hard_bytes_ = 0;
};

}  // namespace askbus::detail
