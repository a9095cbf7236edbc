#pragma once

#include "runtime/activity.hpp"
#include "runtime/drain.hpp"
#include "runtime/endpoint_timer.hpp"
#include "runtime/engine.hpp"
#include "runtime/family.hpp"
#include "runtime/handler_budget.hpp"
#include "runtime/hold.hpp"
#include "runtime/inbox.hpp"
#include "runtime/lifecycle.hpp"
#include "runtime/watches.hpp"

namespace askbus::detail {

/// What local mail takes besides its message: its place in the queue, and for an ask the state of its Future.
inline std::uint32_t mail_overhead(bool asked) { return sizeof(Mail) + (asked ? sizeof(Pending) : 0); }

/// One endpoint as its env sees it: an identity, an inbox and a place in the tree. It outlasts the endpoint's
/// objects, which come and go with restarts. cell.cpp takes mail in, and turn.cpp hands it to the handlers.
class Cell final : public Recipient, public Runnable, public std::enable_shared_from_this<Cell> {
 public:
  Cell(std::shared_ptr<Runtime> runtime, std::shared_ptr<Cell> parent, std::string path, std::uint64_t uid,
       EndpointOptions options, std::unique_ptr<Factory> factory);

  /// Until this is called it takes mail and signals, but does not run.
  void start(std::shared_ptr<Executor> executor);

  // Any thread may call these.

  [[nodiscard]] const EnvId& env() const override;
  double deliver(const Payload& message, const Postmark& postmark) override;
  void signal(Signal signal, const std::shared_ptr<Pending>& watcher) override { obey(signal, watcher); }
  [[nodiscard]] bool has_room() const override { return inbox_.has_room(); }
  [[nodiscard]] Pressure pressure() const override { return inbox_.pressure(); }
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override { inbox_.tell_when_room(waiter); }

  /// What is not taken stays with the caller, and the inbox says why.
  Inbox::Posted post(std::unique_ptr<Mail>& mail, bool past_hard_limit);

  /// As post() and deliver(), but what they take is ahead of any pill. If the endpoint is ending or has ended, the
  /// second gives nothing and makes no dead letter. A payload that is an object may then have been moved from.
  Inbox::Posted post_unless_ending(std::unique_ptr<Mail>& mail, bool past_hard_limit);
  std::optional<double> deliver_unless_ending(const Payload& message, const Postmark& postmark);

  /// True from before a pill or a graceful stop is queued, or stop() is called. A pill from another env counts only
  /// once its turn has come.
  [[nodiscard]] bool ending() const { return inbox_.ending(); }

  void post_notice(std::unique_ptr<Job> job);
  void post_callback(std::unique_ptr<Job> job);

  /// Has `function(*this)` called in this endpoint's turn, ahead of its mail, unless it has ended.
  template <class Function>
  void control(Function function) {
    std::unique_ptr<Job> job = make_job([this, function = std::move(function)] { function(*this); });
    post_job(job, Inbox::Lane::control);
  }

  /// Why it may not be stopped, if so.
  [[nodiscard]] std::optional<Error> denies_stop(bool from_another_env) const;
  void obey(Signal signal, const std::shared_ptr<Asker>& watcher);

  /// Keeps `token` until the mail that is queued now has been handled to the end, and a member's Responders have
  /// answered. Mail that is still behind `on_start` a tenth of shutdown_timeout after `since` is given up.
  void keep_until_handled(std::shared_ptr<void> token, TimePoint since);

  /// Whether a handler is suspended.
  [[nodiscard]] bool handles_a_message() const { return suspended_handlers_ > 0; }
  void count_suspended_handlers(int change) { suspended_handlers_ += change; }

  /// Asks no permission.
  void stop();
  [[nodiscard]] bool told_to_stop() const { return told_to_stop_; }

  void mark_as_member();
  [[nodiscard]] bool was_a_member() const { return was_a_member_; }

  /// Whether it, or an endpoint below it, is or has been a member.
  [[nodiscard]] bool drains() const { return drains_; }

  void responder_opened() { ++open_responders_; }
  void responder_closed();
  [[nodiscard]] bool has_open_responders() const { return open_responders_ > 0; }

  [[nodiscard]] std::string_view name() const;
  [[nodiscard]] const std::shared_ptr<Cell>& parent() const { return parent_; }
  [[nodiscard]] bool is_guardian() const { return parent_ == nullptr; }
  [[nodiscard]] bool reentrant() const { return reentrant_; }
  [[nodiscard]] HandlerBudget& handler_budget() const;
  Family& family() { return family_; }
  Inbox& inbox() { return inbox_; }
  Activity& activity() { return activity_; }

  void count_failure();
  void count_refusal();

  // Only its turn calls the rest.

  bool run() override;

  /// Hands one message to its handler.
  void handle(const Payload& message, const Context& context, Mail* mail);

  /// Tells onlookers. `what` must last for ever.
  void begin(const std::string_view& what);

  Lifecycle& life() { return life_; }
  Calls& calls() { return extras().calls; }
  Drain& drain() { return extras().drain; }
  Hold& hold() { return extras().hold; }
  Watches& watches() { return extras().watches; }
  [[nodiscard]] bool has_calls() const { return extras_ && !extras_->calls.empty(); }
  void add_timer(const std::shared_ptr<EndpointTimer>& timer) { extras().timers.add(timer); }

  // For its Lifecycle.
  void end_timers();
  void mark_stopping() { told_to_stop_ = true; }
  void close_mail(const std::string& epitaph);
  void end(const std::string& epitaph);

 private:
  /// What an idle endpoint does without.
  struct Extras {
    explicit Extras(Cell& cell) : calls(cell), drain(cell), hold(cell), watches(cell) {}
    Calls calls;
    Drain drain;
    Hold hold;
    Watches watches;
    WeakList<EndpointTimer> timers;
  };

  Extras& extras();
  void schedule();
  bool post_job(std::unique_ptr<Job>& job, Inbox::Lane lane);
  void begin_ending();
  [[nodiscard]] double overdraft_of(Inbox::Posted posted, std::size_t bytes) const;
  void wait_for_start(const std::shared_ptr<void>& token, TimePoint since);
  void wait_for_mail(const std::shared_ptr<void>& token);
  void add_watcher(const std::shared_ptr<Asker>& watcher);

  [[nodiscard]] bool takes_mail() const;
  bool step();
  bool handle_next_mail();
  void run_job(Job& job, const std::string_view& doing);
  void take_poison(const Payload& message, const Context& context, Mail* mail);
  void stop_in_good_order(const std::shared_ptr<Asker>& request);
  [[nodiscard]] const Handler* find_handler(const Payload& message) const;
  [[nodiscard]] bool is_users() const { return path()[1] == 'u'; }
  void call(Handler::Function handler, const Payload& message, const Context& context, Mail* mail);

  // Posters write to the first part of the inbox, and the running thread to its last and to what follows.
  const std::shared_ptr<Cell> parent_;
  std::shared_ptr<Executor> executor_;
  std::shared_ptr<Cell> self_;
  Family family_;
  Inbox inbox_;
  Lifecycle life_;
  Activity activity_;
  std::unique_ptr<Extras> extras_;
  std::unique_ptr<HandlerBudget> own_budget_;  // A guardian's, for all below it.
  const bool reentrant_;
  const bool own_thread_;
  const bool allow_remote_stop_;
  bool mail_is_due_ = false;
  std::atomic<bool> member_ = false;  // It may be in a service.
  std::atomic<bool> was_a_member_ = false;
  std::atomic<bool> drains_ = false;
  std::atomic<bool> told_to_stop_ = false;
  std::atomic<bool> pill_queued_ = false;  // The first passes any limit; more would add nothing.
  std::atomic<int> suspended_handlers_ = 0;
  std::atomic<int> open_responders_ = 0;
};

}  // namespace askbus::detail
