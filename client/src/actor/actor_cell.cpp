#include "actor/actor_cell.hpp"

#include "actor/turn.hpp"
#include "ask/current_turn.hpp"
#include "ask/mail.hpp"

namespace askbus::detail {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace

std::unique_ptr<Mail> make_local_mail(const Payload& message, const SendContext& context, const QueueLimit& limit) {
  std::unique_ptr<Mail> mail = box_message(message);
  mail->bytes += mail_overhead(context.pending != nullptr);
  // A second such message would not fit, so this one fills the inbox.
  if (mail->bytes > limit.bytes / 2 && mail->bytes < limit.bytes) mail->bytes = static_cast<std::uint32_t>(limit.bytes);
  mail->context.reply_to = context.pending;
  if (context.sender != nullptr && !context.pending) mail->context.sender = context.sender->shared_from_this();
  if (context.headers) mail->context.headers = context.headers;
  return mail;
}

ActorCell::ActorCell(std::shared_ptr<Runtime> runtime, CellHost& host, std::shared_ptr<Cell> parent, std::string path,
                     std::uint64_t uid, Settings settings, std::unique_ptr<Factory> factory,
                     std::shared_ptr<const Supervision> supervision)
    : Cell(std::move(runtime), host, std::move(parent), std::move(path), uid, settings),
      life(*this, std::move(factory)),
      faults_(supervision ? std::make_unique<FaultHandler>(*this, life, std::move(supervision)) : nullptr) {
  if (is_users()) latencies = &this->runtime().latencies().of(life.endpoint_class());
}

double ActorCell::deliver(const Payload& message, const SendContext& context) {
  const QueueLimit& limit = runtime().options().inbox_limit;
  std::unique_ptr<Mail> mail = make_local_mail(message, context, limit);
  const std::size_t bytes = mail->bytes;
  const bool pill = message.name == poison_pill_type;
  if (pill && !denies_stop(*this, false)) inbox.mark_ending();
  const Inbox::Admission admission =
      post(mail, pill && !stop_flags.pill_queued.exchange(true) ? Limit::none : Limit::hard);
  if (admission.taken) return admission.crowded ? fraction_of(limit, 1, bytes) : 0;

  // A second pill would never have been handled, so a full inbox is no reason to trouble its sender.
  const Error why = pill ? Error(ErrorCode::stopped, "the endpoint is stopping or has stopped") : inbox.refusal();
  runtime().dead_letters().refuse(*this, mail->front(), context.pending.get(), why);
  return 0;
}

std::optional<double> ActorCell::deliver_unless_ending(const Payload& message, const SendContext& context) {
  if (inbox.ending()) return std::nullopt;
  if (message.name == poison_pill_type) return deliver(message, context);
  const QueueLimit& limit = runtime().options().inbox_limit;
  std::unique_ptr<Mail> mail = make_local_mail(message, context, limit);
  const std::size_t bytes = mail->bytes;
  const Inbox::Admission admission = post(mail, Limit::hard, true);
  if (admission.taken) return admission.crowded ? fraction_of(limit, 1, bytes) : 0;
  const Error why = inbox.refusal();
  if (why.code() != ErrorCode::overloaded) return std::nullopt;
  runtime().dead_letters().refuse(*this, mail->front(), context.pending.get(), why);
  return 0;
}

bool ActorCell::run() {
  const Scoped in_turn(current_turn(), {.sender = this});
  const Scoped blocking(this_thread().may_block, settings.own_thread);
  run_turn(*this, life);

  // Once it has ended nothing can schedule it. Until then, another thread may have it as soon as the turn is over.
  const std::shared_ptr<Cell> last_hold = life.phase() == Lifecycle::Phase::ended ? std::move(self_) : nullptr;
  if (last_hold && settings.own_thread) runtime().engine().take_back(executor_);
  return inbox.end_turn(life.takes_mail());
}

void ActorCell::receive(const system_message::Any& message) {
  using namespace system_message;  // NOLINT(*-using-namespace): it takes them all
  std::visit(Overloaded{[this](Stop) { life.stop(); }, [this](TakeWatchers) { take_watchers(); },
                        [this](ReviewDrain) { life.extras().drain.review(); }, [this](Drained) { life.poison(); },
                        [this](const Poison& pill) { take(pill); },
                        [this](const Terminated& watched) {
                          life.run_hook("on_terminated", &EndpointClass::on_terminated, watched);
                        },
                        [this](const ChildFailedToStart& child) {
                          life.run_on_error(std::make_exception_ptr(Error(ErrorCode::handler_failed, child.report)));
                        },
                        [this](const auto& fault) { faults().receive(fault); }},
             message);
}

void ActorCell::take_watchers() {
  for (auto& each : inbox.take_watchers()) {
    life.phase() == Lifecycle::Phase::ended ? fulfil(*each, life.stop_reason())
                                            : life.extras().watches.add_watcher(std::move(each));
  }
}

void ActorCell::take(const system_message::Poison& pill) {
  inbox.mark_ending();
  if (!stop_flags.tree_drains) return life.poison();
  life.extras().drain.allow(pill.request);
  if (!pill.is_repeat) life.extras().drain.begin();
}

Cell::Waits ActorCell::waits() {
  const auto& targets = life.extras().throttle.targets();
  return {life.extras().coroutines.awaited_answers(), {targets.begin(), targets.end()}};
}

void ActorCell::overdrew(const std::shared_ptr<Recipient>& target, double overdraft) {
  if (target.get() != this && !stop_flags.stopping) life.extras().throttle.overdrew(target, overdraft);
}

bool ActorCell::would_give_way() const {
  return !stop_flags.stopping && (life.extras_if_any() == nullptr || !life.extras_if_any()->throttle.is_on());
}

void ActorCell::set_blocked(const Pending* pending) {
  inbox.set_awaiting(pending != nullptr && pending->needs_an_answer());
  activity.set(Activity::Slot::blocked, {}, {}, pending);
  const Handling* const handling = current_turn().handling;
  if (handling == nullptr || handling->stopwatch == nullptr) return;
  pending != nullptr && pending->is_for_asks() ? handling->stopwatch->begin_wait(*this)
                                               : handling->stopwatch->end_wait(*this);
}

FaultHandler& ActorCell::faults() {
  if (!faults_) faults_ = std::make_unique<FaultHandler>(*this, life, nullptr);
  return *faults_;
}

}  // namespace askbus::detail
