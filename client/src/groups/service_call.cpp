#include "groups/service_call.hpp"

#include "groups/pools/protocol.hpp"

namespace askbus::detail {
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
      tried_before_(ask ? ask->tried_members() : nullptr),
      epoch_(is_ask_ ? nullptr : service_.join_epoch()) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
ServiceCall::~ServiceCall() { leave_member(); }

// A key stays with its member for as long as that is one, or two members would both have it.
bool ServiceCall::moves_after(const Error& why) const {
  const ErrorCode code = why.code();
  if (given_up_) return false;
  if (has_gone(code) || (is_no_place(why) && is_ask_ && tried_.back()->pool)) return true;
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
  if (is_no_place(why)) {
    leave_member();
    tried_.pop_back();
    wait_for_place();
    return;
  }
  service_.note_failure(tried_.back(), why);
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

// The ask's lock is held, so this takes no other but the breaker's and that of the tried members.
void ServiceCall::ended(const Error* cause) {
  if (!is_ask_) return;
  Engine& engine = to_->runtime().engine();
  has_ended_ = true;
  if (PoolQueue* const queue = waits_ ? service_.pool_queue() : nullptr)
    run_at(engine, engine.now(), [to = to_, queue] { queue->review_soon(false); });
  if (waits_) run_at(engine, engine.now(), [to = to_] { to->service().stash().move_up(); });
  Service::Member* const member = at_.exchange(nullptr);
  if (member == nullptr) return;
  --member->asks;
  if (tried_before_) tried_before_->add(member->hash);
  const bool withdrawn = cause != nullptr && cause->code() == ErrorCode::cancelled;
  if (cause != nullptr ? !withdrawn : member->breaker.has_failures())
    member->breaker.note_outcome(cause != nullptr, engine.rough_now());
}

// A member that asks its own service may be unable to answer while it waits.
Service::Preference ServiceCall::preference() const {
  return {.key = to_->key(),
          .last_resort = is_ask_ ? post_.sender.get() : nullptr,
          .tried = tried_,
          .tried_before = tried_before_.get(),
          .needs_place = is_ask_};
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
    if (service_.entity_router() != nullptr) return to_->post_to_entity(post_, pending, epoch_);
    if (waits_for_place(member.get())) return wait_for_place();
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
  member->posted.fetch_add(1, std::memory_order_relaxed);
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
  const double overdraft = member->recipient->deliver(post_.payload(), {.sender = post_.sender.get(),
                                                                        .pending = receipt,
                                                                        .headers = post_.headers,
                                                                        .is_receipt = true,
                                                                        .is_for_service = true});
  const Error* const cause = receipt->done() ? receipt->cause() : nullptr;
  if (cause != nullptr && cause->code() == ErrorCode::overloaded) throw Error(*cause);
  return overdraft;
}

double ServiceCall::ask(const std::shared_ptr<Service::Member>& member, const std::shared_ptr<Pending>& ask) {
  waits_ = false;
  tried_.push_back(member);
  ++member->asks;
  member->posted.fetch_add(1, std::memory_order_relaxed);
  at_ = member.get();

  if (member->breaker.is_tripped()) member->breaker.note_attempt(to_->runtime().engine().rough_now());
  if (member->recipient == post_.sender) {  // It may have begun to wait before it was chosen.
    member->cell->control([](Cell& cell) { ActorCell::of(cell).life.extras().coroutines.fail_waits_on_self(); });
  }
  return (member->pool ? member->pool : member->recipient)
      ->deliver(post_.payload(),
                {.sender = post_.sender.get(), .pending = ask, .headers = post_.headers, .is_for_service = true});
}

// One that must keep away from some member waits for the best of the others.
std::optional<PoolQueue::Member> ServiceCall::destination() const {
  if (!to_->key() && tried_.empty() && !tried_before_) return nullptr;
  const Service::Members up = service_.candidates(std::nullopt);
  const auto is_tried = [this](const auto& member) {
    return std::ranges::find(tried_, member) != tried_.end() ||
           (tried_before_ && tried_before_->count(member->hash) > 0);
  };
  if (!to_->key() && std::ranges::none_of(up, is_tried)) return nullptr;
  PoolQueue::Member best = service_.choose(preference());
  if (!best && !to_->key()) return std::nullopt;
  return best;
}

void ServiceCall::go_to(const PoolQueue::Member& member) {
  const std::shared_ptr<Pending> pending = ask_.lock();
  if (!pending || pending->done()) return drop(ended_while_waiting());
  to_->key() && service_.choose(preference()) != member ? wait_for_place() : ask(member, pending);
}

void ServiceCall::drop(const std::optional<Error>& why) {
  give_up(why.value_or(last_failure_.value_or(service_.why_nobody())));
}

// Asks with a key always take the queue, which keeps their order. While any wait, all outlast a time with no member.
bool ServiceCall::waits_for_place(const Service::Member* chosen) const {
  const PoolQueue* const queue = is_ask_ ? service_.pool_queue() : nullptr;
  if (queue == nullptr) return false;
  if (chosen != nullptr) return chosen->pool && (to_->key() || !chosen->has_place() || !queue->empty());
  return (place_in_line != 0 || !queue->empty()) && service_.candidates(std::nullopt).empty();
}

// Returns the overdraft. Another thread may have the call from here on.
double ServiceCall::wait_for_place() {
  const std::shared_ptr<ServiceRecipient> to = to_;
  const double share = fraction_of(to->runtime().options().inbox_limit, 1, size());
  PoolQueue& queue = *service_.pool_queue();
  waits_ = true;
  queue.add(shared_from_this());
  return queue.has_room() ? 0 : share;
}

void ServiceCall::leave_member() {
  Service::Member* const member = at_.exchange(nullptr);
  if (member != nullptr && is_ask_) --member->asks;
  if (member != nullptr && keeps_order()) service_.send_has_settled(*member);
}

void ServiceCall::give_up(const Error& why) {
  given_up_ = true;
  const std::shared_ptr<Pending> ask = ask_.lock();
  const Error* const cause = ask && ask->done() ? ask->cause() : nullptr;
  if (is_ask_ && !ask) return to_->runtime().dead_letters().publish(to_->uri(), post_.payload(), why);
  to_->runtime().dead_letters().refuse(*to_, post_.payload(), ask.get(), cause != nullptr ? *cause : why);
}

}  // namespace askbus::detail
