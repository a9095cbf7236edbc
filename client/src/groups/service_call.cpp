#include "groups/service_call.hpp"

namespace askbus::detail {
namespace {

bool has_gone(ErrorCode code) { return code == ErrorCode::stopped || code == ErrorCode::shutting_down; }

}  // namespace

double ServiceCall::start(std::shared_ptr<ServiceRecipient> to, EncodedMessage post,
                          const std::shared_ptr<Pending>& ask) {
  const auto call = std::allocate_shared<ServiceCall>(PoolAllocator<char>(), std::move(to), std::move(post), ask);
  if (ask) ask->retry_with(call);
  if (const std::optional<double> overdraft = call->deliver(false)) return *overdraft;
  GroupStash& stash = call->service_.stash();
  stash.add(call->wait(false));
  return stash.has_room() ? 0 : fraction_of(call->to_->runtime().options().inbox_limit, 1, call->size());
}

ServiceCall::ServiceCall(std::shared_ptr<ServiceRecipient> to, EncodedMessage post, const std::shared_ptr<Pending>& ask)
    : to_(std::move(to)),
      service_(to_->service()),
      post_(std::move(post)),
      is_ask_(ask != nullptr),
      ask_(ask),
      epoch_(is_ask_ ? nullptr : service_.join_epoch()) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
ServiceCall::~ServiceCall() { leave_member(); }

// A key stays with its member for as long as that is one, or two members would both have it.
bool ServiceCall::moves_after(const Error& why) const {
  const ErrorCode code = why.code();
  if (given_up_) return false;
  if (has_gone(code)) return true;
  if (to_->key()) {
    const Runtime& runtime = to_->runtime();
    return code == ErrorCode::unreachable && runtime.now() < after(first_failure_, runtime.options().connect_timeout);
  }
  const bool cannot_take_it =
      code == ErrorCode::overloaded || code == ErrorCode::unhandled || code == ErrorCode::bad_message;
  return code == ErrorCode::unreachable || code == ErrorCode::denied || (is_ask_ && cannot_take_it);
}

// Never at once: many members in a row may turn it away, each from within the delivery to the one before.
void ServiceCall::move(const Error& why) {
  if (has_gone(why.code())) service_.retire(tried_.back());
  if (why.code() == ErrorCode::unreachable) service_.lose_contact(tried_.back());
  if (!last_failure_ || !has_gone(why.code())) last_failure_ = why;
  first_failure_ = std::min(first_failure_, to_->runtime().now());

  // In this order, so that later sends wait behind it throughout.
  const std::shared_ptr<Service::Member> member = at_.exchange(nullptr) != nullptr ? tried_.back() : nullptr;
  if (member && is_ask_) --member->asks;
  service_.stash().put_back(wait(true));
  if (member && keeps_order()) service_.send_has_settled(*member);
}

bool ServiceCall::is_at(const Recipient& endpoint) const {
  const Service::Member* const member = at_;
  return member != nullptr && member->recipient.get() == &endpoint;
}

// The ask's lock is held, so this takes no other but the breaker's.
void ServiceCall::ended(const Error* cause) {
  if (!is_ask_) return;
  Engine& engine = to_->runtime().engine();
  has_ended_ = true;
  if (waits_) run_at(engine, engine.now(), [to = to_] { to->service().stash().move_up(); });
  Service::Member* const member = at_.exchange(nullptr);
  if (member == nullptr) return;
  --member->asks;
  const bool withdrawn = cause != nullptr && cause->code() == ErrorCode::cancelled;
  if (cause != nullptr ? !withdrawn : member->breaker.has_failures())
    member->breaker.note_outcome(cause != nullptr, engine.rough_now());
}

// A member that asks its own service may be unable to answer while it waits.
Service::Preference ServiceCall::preference() const {
  return {.key = to_->key(), .last_resort = is_ask_ ? post_.sender.get() : nullptr, .tried = tried_};
}

GroupStash::Entry ServiceCall::wait(bool is_returned) {
  const Runtime& runtime = to_->runtime();
  const TimePoint deadline = after(runtime.now(), runtime.options().connect_timeout);
  const std::shared_ptr<Pending> ask = ask_.lock();
  waits_ = true;
  const auto is_ready = [this, ask, deadline, is_returned] {
    if (keeps_order() && !is_returned && service_.expects_returns()) return false;
    return has_ended_ || (ask && ask->done()) || service_.can_choose(preference()) || service_.is_overdue(deadline);
  };
  const auto release = [self = shared_from_this(), deadline] {
    if (self->deliver(true)) return;
    const std::optional<Error> failure = self->service_.is_overdue(deadline) ? self->service_.failure() : std::nullopt;
    failure ? self->give_up(*failure) : self->service_.stash().put_first(self->wait(true));
  };
  return {.bytes = size(), .deadline = deadline, .is_ready = is_ready, .release = release};
}

std::optional<double> ServiceCall::deliver(bool is_next) {
  const std::shared_ptr<Pending> pending = ask_.lock();
  if (is_ask_ && (!pending || pending->done())) {
    if (pending) give_up(*pending->cause());
    return 0;
  }
  while (service_.can_choose(preference())) {
    const std::shared_ptr<Service::Member> member = service_.choose(preference());
    // After the choice, since a member that goes first has others wait, and only then stops being chosen.
    if (!is_next && ((keeps_order() && service_.expects_returns()) || !service_.stash().empty())) break;
    if (!member) {
      if (!service_.known()) break;
      const bool says_more = last_failure_ && !has_gone(last_failure_->code());
      give_up(says_more ? *last_failure_ : service_.why_nobody());
      return 0;
    }
    if (is_ask_) return ask(member, pending);
    if (const std::optional<double> overdraft = send_to(member)) return overdraft;
  }
  return std::nullopt;
}

// Gives nothing if the member has turned out to be going.
std::optional<double> ServiceCall::send_to(const std::shared_ptr<Service::Member>& member) {
  if (member->cell != nullptr) {
    const std::optional<double> overdraft = member->cell->deliver_unless_ending(post_.payload(), post_.context());
    if (!overdraft) service_.retire(member);
    return overdraft;
  }
  if (keeps_order()) {
    ++member->sends;
    if (member->leaving) {
      service_.send_has_settled(*member);
      return std::nullopt;
    }
  }
  tried_.push_back(member);
  at_ = member.get();
  const std::shared_ptr<Pending> receipt = std::allocate_shared<PendingReply<void>>(PoolAllocator<char>());
  Pending::start(receipt, member->recipient, {}, forever);
  receipt->retry_with(shared_from_this());
  const double overdraft = member->recipient->deliver(
      post_.payload(),
      {.sender = post_.sender.get(), .pending = receipt, .traceparent = post_.traceparent, .is_receipt = true});
  const Error* const cause = receipt->done() ? receipt->cause() : nullptr;
  if (cause != nullptr && cause->code() == ErrorCode::overloaded) throw Error(*cause);
  return overdraft;
}

double ServiceCall::ask(const std::shared_ptr<Service::Member>& member, const std::shared_ptr<Pending>& ask) {
  waits_ = false;
  tried_.push_back(member);
  ++member->asks;
  at_ = member.get();
  if (member->breaker.is_tripped()) member->breaker.note_attempt(to_->runtime().engine().rough_now());
  if (member->recipient == post_.sender) {  // It may have begun to wait before it was chosen.
    member->cell->control([](Cell& cell) { ActorCell::of(cell).life.extras().coroutines.fail_waits_on_self(); });
  }
  return member->recipient->deliver(post_.payload(),
                                    {.sender = post_.sender.get(), .pending = ask, .traceparent = post_.traceparent});
}

void ServiceCall::leave_member() {
  Service::Member* const member = at_.exchange(nullptr);
  if (member != nullptr && is_ask_) --member->asks;
  if (member != nullptr && keeps_order()) service_.send_has_settled(*member);
}

void ServiceCall::give_up(const Error& why) {
  given_up_ = true;
  to_->runtime().dead_letters().refuse(*to_, post_.payload(), ask_.lock().get(), why);
}

}  // namespace askbus::detail
