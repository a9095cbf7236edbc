#include "groups/pools/pool_member.hpp"

#include "actor/actor_cell.hpp"
#include "ask/absent_recipient.hpp"
#include "groups/pools/protocol.hpp"

namespace askbus::detail {
namespace {

void turn_back(ReplyChannel& caller, const Error& why) {
  if (!caller.hand_back(why)) caller.fail(why);
}

}  // namespace

PoolMember::PoolMember(std::shared_ptr<Cell> cell, std::string_view service, std::size_t places)
    : Recipient(cell->shared_runtime(), concat(pools_path, service), cell->uid()),
      cell_(std::move(cell)),
      places_(places) {}

double PoolMember::deliver(const Payload& message, const SendContext& context) {
  if (!context.pending) return cell_->deliver(message, context);
  take(make_local_mail(message, context, runtime().options().inbox_limit), env().incarnation);
  return 0;
}

void PoolMember::take(std::unique_ptr<Mail> mail, std::uint64_t caller) {
  const std::shared_ptr<ReplyChannel> answer = mail->context.reply_to;
  if (mail->front().name == reserve_type) {
    try {
      return reserve({caller, decoded<std::size_t>(mail->front(), nullptr), answer});
    } catch (const Error& why) {
      return answer->fail(why);
    }
  }
  if (const std::optional<Error> why = admit(caller)) return turn_back(*answer, *why);

  auto origin = std::make_shared<Origin>(mail->context.origin ? *mail->context.origin : Origin());
  origin->slot = std::make_shared<PoolSlot>(shared_from_this());
  mail->context.origin = std::move(origin);
  if (!cell_->post(mail, Limit::hard, true).taken) turn_back(*answer, cell_->inbox.refusal());
}

void PoolMember::free_place() {
  std::unique_lock lock(mutex_);
  --used_;
  hand_out(lock);
}

void PoolMember::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  const std::deque<Waiter> waiters = std::exchange(waiters_, {});
  lock.unlock();
  for (const Waiter& waiter : waiters) waiter.answer->fail(has_stopped());
}

void PoolMember::reopen(std::size_t places) {
  const std::scoped_lock lock(mutex_);
  is_closed_ = false;
  places_ = places;
}

std::optional<Error> PoolMember::admit(std::uint64_t caller) {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) return has_stopped();
  if (const auto kept = reservations_.find(caller); kept != reservations_.end()) {
    if (--kept->second.places == 0) reservations_.erase(kept);
    return std::nullopt;
  }
  if (free() == 0) return no_place();
  ++used_;
  return std::nullopt;
}

void PoolMember::reserve(Waiter waiter) {
  std::unique_lock lock(mutex_);
  if (is_closed_) throw has_stopped();
  if (const auto unused = reservations_.extract(waiter.caller)) used_ -= unused.mapped().places;

  // An env waits once.
  std::vector<Waiter> answered;
  if (const auto earlier = std::ranges::find(waiters_, waiter.caller, &Waiter::caller); earlier != waiters_.end()) {
    answered.push_back(std::move(*earlier));
    waiters_.erase(earlier);
  }
  waiter.wanted == 0 ? answered.push_back(std::move(waiter)) : waiters_.push_back(std::move(waiter));
  hand_out(lock);
  for (const Waiter& each : answered) fulfil<std::size_t>(*each.answer, 0);
}

// It releases the lock.
void PoolMember::hand_out(std::unique_lock<std::mutex>& lock) {
  std::vector<Waiter> granted;
  for (; free() > 0 && !waiters_.empty(); waiters_.pop_front()) {
    Waiter& waiter = granted.emplace_back(std::move(waiters_.front()));
    waiter.wanted =
        waiter.answer->withdrawn() ? 0 : std::min(waiter.wanted, std::max<std::size_t>(1, free() / waiters_.size()));
    used_ += waiter.wanted;
    if (waiter.wanted > 0)
      reservations_[waiter.caller] = {waiter.wanted, after(runtime().now(), runtime().options().heartbeat)};
  }
  const bool sets_timer = !reservations_.empty() && !std::exchange(has_timer_, true);
  lock.unlock();

  for (const Waiter& waiter : granted) fulfil(*waiter.answer, waiter.wanted);
  if (!sets_timer) return;
  run_at(runtime().engine(), runtime().now() + (runtime().options().heartbeat / 4), [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->expire_reservations();
  });
}

// Their caller may be frozen, or gone.
void PoolMember::expire_reservations() {
  std::unique_lock lock(mutex_);
  has_timer_ = false;
  std::erase_if(reservations_, [this, now = runtime().now()](const auto& each) {
    const bool has_expired = each.second.until <= now;
    if (has_expired) used_ -= each.second.places;
    return has_expired;
  });
  hand_out(lock);
}

}  // namespace askbus::detail
