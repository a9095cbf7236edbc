#include "runtime/cell.hpp"

#include "runtime/groups/groups.hpp"
#include "runtime/notice.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {
namespace {

std::shared_ptr<const Supervision> supervision_for(std::optional<Supervision> own, Cell* parent) {
  if (own) return std::make_shared<const Supervision>(std::move(*own));
  // Any other parent is spawning in its own turn.
  return parent == nullptr || parent->is_guardian() ? nullptr : parent->life().children_supervision();
}

std::unique_ptr<Mail> make_mail(const Payload& message, const Postmark& postmark, const QueueLimit& limit) {
  std::unique_ptr<Mail> mail = box_message(message);
  mail->bytes += mail_overhead(postmark.pending != nullptr);
  // A second such message would not fit, so this one fills the inbox.
  if (mail->bytes > limit.bytes / 2 && mail->bytes < limit.bytes) mail->bytes = static_cast<std::uint32_t>(limit.bytes);
  mail->context.asker = postmark.pending;
  if (postmark.sender != nullptr && !postmark.pending) mail->context.sender = postmark.sender->shared_from_this();
  if (postmark.traceparent) mail->context.traceparent = postmark.traceparent;
  return mail;
}

}  // namespace

Cell::Cell(std::shared_ptr<Runtime> runtime, std::shared_ptr<Cell> parent, std::string path, std::uint64_t uid,
           EndpointOptions options, std::unique_ptr<Factory> factory)
    : Recipient(std::move(runtime), std::move(path), uid),
      parent_(std::move(parent)),
      inbox_(this->runtime().options()),
      life_(*this, std::move(factory), supervision_for(std::move(options.supervision), parent_.get())),
      own_budget_(parent_ ? nullptr : std::make_unique<HandlerBudget>()),
      reentrant_(options.reentrant),
      own_thread_(options.own_thread),
      allow_remote_stop_(options.allow_remote_stop) {}

void Cell::start(std::shared_ptr<Executor> executor) {
  executor_ = std::move(executor);
  self_ = shared_from_this();
  schedule();
}

// It owns itself until its last turn is over, so the executor's pointer need not count.
void Cell::schedule() { executor_->execute({std::shared_ptr<void>(), this}); }

const EnvId& Cell::env() const { return runtime().id(); }

std::string_view Cell::name() const { return std::string_view(path()).substr(path().rfind('/') + 1); }

HandlerBudget& Cell::handler_budget() const {
  const Cell* guardian = this;
  while (guardian->parent_) guardian = guardian->parent_.get();
  return *guardian->own_budget_;
}

double Cell::deliver(const Payload& message, const Postmark& postmark) {
  std::unique_ptr<Mail> mail = make_mail(message, postmark, runtime().options().inbox_limit);
  const std::size_t bytes = mail->bytes;
  const bool pill = message.name == poison_pill_type;
  if (pill && !denies_stop(false)) begin_ending();
  const Inbox::Posted posted = post(mail, pill && !pill_queued_.exchange(true));
  if (!posted.taken) {
    // A second pill would never have been handled, so a full inbox is no reason to trouble its sender.
    const Error why = pill ? Error(ErrorCode::stopped, "the endpoint is stopping or has stopped") : inbox_.refusal();
    runtime().dead_letters().refuse(*this, mail->front(), postmark.pending.get(), why);
  }
  return overdraft_of(posted, bytes);
}

std::optional<double> Cell::deliver_unless_ending(const Payload& message, const Postmark& postmark) {
  if (ending()) return std::nullopt;
  if (message.name == poison_pill_type) return deliver(message, postmark);
  std::unique_ptr<Mail> mail = make_mail(message, postmark, runtime().options().inbox_limit);
  const std::size_t bytes = mail->bytes;
  const Inbox::Posted posted = post_unless_ending(mail, false);
  if (posted.taken) return overdraft_of(posted, bytes);
  const Error why = inbox_.refusal();
  if (why.code() == ErrorCode::overloaded) {
    runtime().dead_letters().refuse(*this, mail->front(), postmark.pending.get(), why);
    return 0;
  }
  return std::nullopt;
}

double Cell::overdraft_of(Inbox::Posted posted, std::size_t bytes) const {
  return posted.crowded ? fraction_of(runtime().options().inbox_limit, 1, bytes) : 0;
}

Inbox::Posted Cell::post_unless_ending(std::unique_ptr<Mail>& mail, bool past_hard_limit) {
  const Inbox::Posted posted = inbox_.post_unless_ending(mail, past_hard_limit);
  if (posted.schedule) schedule();
  return posted;
}

Inbox::Posted Cell::post(std::unique_ptr<Mail>& mail, bool past_hard_limit) {
  const Inbox::Posted posted = inbox_.post(mail, past_hard_limit);
  if (posted.schedule) schedule();
  return posted;
}

void Cell::post_notice(std::unique_ptr<Job> job) {
  std::unique_ptr<Mail> notice = std::make_unique<Notice>(std::move(job));
  post(notice, true);
}

void Cell::post_callback(std::unique_ptr<Job> job) {
  if (post_job(job, Inbox::Lane::callbacks)) return;
  run_on(*runtime().engine().pool(),
         [dropped = std::move(job)] {});  // Users' destructors must not run on the poll loop.
}

bool Cell::post_job(std::unique_ptr<Job>& job, Inbox::Lane lane) {
  const Inbox::Posted posted = inbox_.post(job, lane);
  if (posted.schedule) schedule();
  return posted.taken;
}

std::optional<Error> Cell::denies_stop(bool from_another_env) const {
  if (is_guardian() || path().starts_with("/system/")) return Error(ErrorCode::denied, "it stops only with its env");
  if (from_another_env && !allow_remote_stop_) {
    return Error(ErrorCode::denied, "another env may not stop it (allow_remote_stop)");
  }
  return std::nullopt;
}

void Cell::obey(Signal signal, const std::shared_ptr<Asker>& watcher) {
  if (const auto denial = signal == Signal::watch ? std::nullopt : denies_stop(false)) {
    return watcher ? watcher->fail(*denial) : runtime().dead_letters().publish(uri(), {.name = stop_type}, *denial);
  }
  if (signal == Signal::stop) return stop();
  if (signal == Signal::graceful_stop) begin_ending();
  add_watcher(watcher);
  if (signal != Signal::graceful_stop) return;
  if (!pill_queued_.exchange(true)) {
    post_notice(make_job([this, watcher] { stop_in_good_order(watcher); }));
  } else if (drains_) {
    control([watcher](Cell& cell) { cell.drain().allow(watcher); });
  }
}

void Cell::keep_until_handled(std::shared_ptr<void> token, TimePoint since) {
  // Through the control lane first, so that an endpoint that awaits in a hook and has no mail is not waited for.
  control([token = std::move(token), since](Cell& cell) {
    const bool starts = cell.has_calls() && cell.calls().start() != nullptr;
    starts ? cell.wait_for_start(token, since) : cell.wait_for_mail(token);
  });
}

// Nobody can tell an on_start that is about to finish from one that never will, so only mail is worth the wait.
void Cell::wait_for_start(const std::shared_ptr<void>& token, TimePoint since) {
  if (!inbox_.has_messages()) return;
  const Call& start = *calls().start();
  const TimePoint start_by = after(std::max(since, start.began), runtime().options().shutdown_timeout / 10);
  const Pending& awaited = *start.awaited;
  const bool sleeps_too_long = !awaited.needs_an_answer() && awaited.deadline() > start_by;
  const TimePoint now = runtime().now();
  if (sleeps_too_long || now >= start_by) return close_mail({});

  const auto started = make_promise(shared_from_this(), {}, start_by - now);
  started->then_in_turn(shared_from_this(), make_job([this, token, since] { keep_until_handled(token, since); }));
  calls().tell_when_started(started);
}

void Cell::wait_for_mail(const std::shared_ptr<void>& token) {
  const auto settle = [this, token] {
    if (has_calls()) calls().keep_until_settled(token);
    if (has_open_responders() && !life_.ended()) drain().keep_until_answered(token);
  };
  pressure().load > 0 ? post_notice(make_job(settle)) : settle();
}

void Cell::mark_as_member() {
  member_ = true;
  was_a_member_ = true;
  Cell* each = this;
  while (each != nullptr && !each->drains_.exchange(true)) each = each->parent_.get();
}

void Cell::responder_closed() {
  --open_responders_;
  if (was_a_member_ && (ending() || runtime().shutting_down())) control([](Cell& cell) { cell.drain().review(); });
}

// As soon as it is known that it will stop, so that messages go to the members that will not.
void Cell::begin_ending() {
  inbox_.mark_ending();
  if (member_.exchange(false)) runtime().groups().memberships().leave_services(uid());
}

void Cell::stop() {
  begin_ending();
  if (!told_to_stop_.exchange(true)) control([](Cell& cell) { cell.life_.stop(); });
}

void Cell::add_watcher(const std::shared_ptr<Asker>& watcher) {
  if (!inbox_.add_watcher(watcher)) return;
  std::unique_ptr<Job> job = make_job([this] {
    for (auto& each : inbox_.take_watchers())
      life_.ended() ? fulfil(*each, life_.epitaph()) : watches().add_watcher(std::move(each));
  });
  if (!post_job(job, Inbox::Lane::control)) job->run();  // It has ended, so nothing that the job reads will change.
}

void Cell::count_failure() {
  ++activity_.failures;
  if (is_users()) ++runtime().tally().failures;
}

void Cell::count_refusal() {
  ++activity_.refusals;
  if (is_users()) ++runtime().tally().refusals;
}

void Cell::end_timers() {
  if (!extras_) return;
  for (const auto& timer : extras_->timers.take()) timer->end();
}

void Cell::close_mail(const std::string& epitaph) {
  begin_ending();
  const Error why = epitaph.empty() && runtime().shutting_down() ? runtime().shutdown_error() : has_stopped(epitaph);
  for (Chain<Mail> queued = inbox_.close_mail(why); !queued.empty(); queued.pop()) {
    runtime().dead_letters().bury_all(*this, queued.front(), why);
  }
}

void Cell::end(const std::string& epitaph) {
  const bool parent_waits = parent_ && parent_->family().remove(*this);
  for (Chain<Job> signals = inbox_.close(); !signals.empty();) signals.pop()->run();
  if (extras_) {
    extras_->drain.end();
    extras_->hold.release();
    extras_->watches.end(epitaph);
  }
  if (parent_waits) parent_->control([](Cell&) {});  // The turn itself advances.
  if (own_thread_) runtime().engine().take_back(executor_);
}

Cell::Extras& Cell::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>(*this);
  return *extras_;
}

Runtime* current_runtime() { return this_thread().cell != nullptr ? &this_thread().cell->runtime() : nullptr; }

}  // namespace askbus::detail
