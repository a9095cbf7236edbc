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

std::unique_ptr<Mail> make_mail(const Payload& message, const Postmark& postmark) {
  std::unique_ptr<Mail> mail = box_message(message);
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

double Cell::deliver(const Payload& message, const Postmark& postmark) {
  std::unique_ptr<Mail> mail = make_mail(message, postmark);
  const bool pill = message.name == poison_pill_type;
  if (pill && !denies_stop(false)) begin_ending();
  const Inbox::Posted posted = post(mail, pill && !pill_queued_.exchange(true));
  if (!posted.taken) {
    // A second pill would never have been handled, so a full inbox is no reason to trouble its sender.
    const Error why = pill ? Error(ErrorCode::stopped, "the endpoint is stopping or has stopped") : inbox_.refusal();
    runtime().dead_letters().refuse(*this, mail->front(), postmark.pending.get(), why);
  }
  return overdraft_of(posted);
}

std::optional<double> Cell::deliver_unless_ending(const Payload& message, const Postmark& postmark) {
  if (ending()) return std::nullopt;
  if (message.name == poison_pill_type) return deliver(message, postmark);
  std::unique_ptr<Mail> mail = make_mail(message, postmark);
  const Inbox::Posted posted = post_unless_ending(mail, false);
  if (posted.taken) return overdraft_of(posted);
  const Error why = inbox_.refusal();
  if (why.code() == ErrorCode::overloaded) {
    runtime().dead_letters().refuse(*this, mail->front(), postmark.pending.get(), why);
    return 0;
  }
  return std::nullopt;
}

double Cell::overdraft_of(Inbox::Posted posted) const {
  return posted.crowded ? fraction_of(runtime().options().inbox_limit, 1, 0) : 0;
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
  if (signal == Signal::graceful_stop && !pill_queued_.exchange(true))
    post_notice(make_job([this] { life_.poison(); }));
}

void Cell::keep_until_handled(std::shared_ptr<void> token) {
  // Through the control lane first, so that an endpoint that awaits in a hook and has no mail is not waited for.
  control([token = std::move(token)](Cell& cell) {
    const auto settle = [&cell, token] {
      if (cell.has_calls()) cell.calls().keep_until_settled(token);
    };
    cell.pressure().load > 0 ? cell.post_notice(make_job(settle)) : settle();
  });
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
