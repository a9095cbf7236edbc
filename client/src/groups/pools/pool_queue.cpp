#include "groups/pools/pool_queue.hpp"

#include "ask/current_turn.hpp"
#include "groups/pools/protocol.hpp"

namespace askbus::detail {

void PoolQueue::add(std::shared_ptr<Ask> ask) {
  std::unique_lock lock(mutex_);
  if (ask->place_in_line == 0) ask->place_in_line = ++last_place_;
  ++count_;
  bytes_ += ask->size();
  news_.asks.push_back(std::move(ask));
  work(lock);
}

void PoolQueue::review_soon(bool members_changed) {
  if (empty()) return;
  if (members_changed) has_changes_ = true;
  if (is_review_due_.exchange(true)) return;
  run_on(*runtime_->engine().system_thread(), [self = shared_from_this()] {
    self->is_review_due_ = false;
    std::unique_lock lock(self->mutex_);
    self->work(lock);
  });
}

Pressure PoolQueue::pressure() const {
  const EnvOptions& options = runtime_->options();
  return {.load = fraction_of(options.inbox_limit, count_, bytes_),
          .hard_load = fraction_of(options.hard_limit, count_, bytes_),
          .progress = progress_};
}

void PoolQueue::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  if (const std::scoped_lock lock(mutex_); !has_room()) return waiters_.add(waiter);
  waiter->reply({});
}

// It releases the lock.
void PoolQueue::work(std::unique_lock<std::mutex>& lock) {
  news_.any = true;
  if (std::exchange(is_at_work_, true)) return lock.unlock();
  const Scoped accepted(current_turn().passing_on, true);
  const Scoped never_waits(current_turn().trying, true);
  while (news_.any) {
    News news = std::exchange(news_, {});
    lock.unlock();
    step(std::move(news));
    lock.lock();
  }
  is_at_work_ = false;
  const auto waiters = !waiters_.empty() && has_room() ? waiters_.take() : std::vector<std::shared_ptr<Pending>>();
  lock.unlock();
  wake_all(waiters);
}

void PoolQueue::step(News news) {
  const std::shared_ptr<MemberList> members = members_.lock();
  if (has_changes_.exchange(false)) {
    for (auto& [owner, line] : std::exchange(lines_, {}))
      std::ranges::move(std::views::values(line), std::back_inserter(news.asks));
  }
  for (std::shared_ptr<Ask>& ask : news.asks) file(std::move(ask));
  drop_ended(members ? members->closure() : std::nullopt);

  const std::vector<Member> up = members ? members->up(false) : std::vector<Member>();
  const std::vector<Member> healthy = members ? members->up(true) : std::vector<Member>();
  const auto is_in = [](const std::vector<Member>& list, const Member& member) {
    return std::ranges::find(list, member) != list.end();
  };

  for (const auto& [member, places] : news.grants) {
    const bool is_up = is_in(up, member);
    const std::size_t unused = places - (is_up ? send_to(member, places, is_in(healthy, member)) : 0);
    member->is_reserving = false;
    if (is_up && unused > 0) reserve(member, count_for(member, is_in(healthy, member)));
  }
  if (lines_.empty()) return;
  if (healthy.size() < up.size()) review_later();
  for (const Member& member : up) {
    if (member->is_reserving) continue;
    const bool takes_any = up.size() == healthy.size() || is_in(healthy, member);
    if (!member->pool) {
      send_to(member, count_, takes_any);
    } else if (const std::size_t wanted = count_for(member, takes_any); wanted > 0) {
      reserve(member, wanted);
    }
  }
}

void PoolQueue::file(std::shared_ptr<Ask> ask) {
  const std::uint64_t place = ask->place_in_line;
  if (const std::optional<Member> destination = ask->destination())
    return void(lines_[*destination].emplace(place, std::move(ask)));
  count_out(*ask);
  ask->drop(std::nullopt);
}

// Deadlines pass in about the order of the line. Any other ask that has ended is dropped when it is first.
void PoolQueue::drop_ended(const std::optional<Error>& closure) {
  for (auto& [owner, line] : lines_) {
    while (!line.empty() && (closure || line.begin()->second->has_ended()))
      take(line)->drop(closure.value_or(ended_while_waiting()));
  }
  std::erase_if(lines_, [](const auto& each) { return each.second.empty(); });
}

// Returns how many it has sent.
std::size_t PoolQueue::send_to(const Member& member, std::size_t places, bool takes_any) {
  Line none;
  Line& own = lines_[member];
  Line& common = takes_any ? lines_[nullptr] : none;
  std::size_t sent = 0;
  while (sent < places && !(own.empty() && common.empty())) {
    const bool own_is_older = !own.empty() && (common.empty() || own.begin()->first < common.begin()->first);
    const std::shared_ptr<Ask> ask = take(own_is_older ? own : common);
    if (!ask->has_ended()) ++sent;
    ask->go_to(member);
  }
  if (own.empty()) lines_.erase(member);
  if (takes_any && common.empty()) lines_.erase(nullptr);
  return sent;
}

// No more than it has places.
std::size_t PoolQueue::count_for(const Member& member, bool takes_any) const {
  const auto length_of = [this](const Member& destination) {
    const auto line = lines_.find(destination);
    return line != lines_.end() ? line->second.size() : 0;
  };
  return std::min(length_of(member) + (takes_any ? length_of(nullptr) : 0), member->max_in_flight);
}

std::shared_ptr<PoolQueue::Ask> PoolQueue::take(Line& line) {
  std::shared_ptr<Ask> ask = std::move(line.extract(line.begin()).mapped());
  count_out(*ask);
  return ask;
}

void PoolQueue::count_out(const Ask& ask) {
  --count_;
  bytes_ -= ask.size();
  ++progress_;
}

// Nothing tells when a member that has been failing is due to be tried again.
void PoolQueue::review_later() {
  if (has_timer_.exchange(true)) return;
  run_at(runtime_->engine(), runtime_->now() + std::chrono::milliseconds(100), [self = shared_from_this()] {
    self->has_timer_ = false;
    self->review_soon(false);
  });
}

void PoolQueue::reserve(const Member& member, std::size_t places) {
  member->is_reserving = true;
  const RawMessage body = RawMessage::from(places);
  const Payload request{.name = reserve_type, .body = body.bytes};
  const auto answer = std::make_shared<PendingReply<std::size_t>>();
  answer->then_at_once(make_job(
      [self = shared_from_this(), member, &ended = *answer, places] { self->answered(member, ended, places > 0); }));
  const std::shared_ptr<Pending> ask = answer;
  Pending::start_ask(ask, member->pool, request, nullptr, forever, nullptr);
  member->pool->deliver(request, {.pending = ask, .headers = nullptr});
}

// After a failure or a refusal it pauses, so that one that comes at once is not repeated in a loop.
void PoolQueue::answered(const Member& member, Outcome<std::size_t>& answer, bool wanted_any) {
  const auto grant = [self = shared_from_this(), member](std::size_t places) {
    std::unique_lock lock(self->mutex_);
    self->news_.grants.push_back({member, places});
    self->work(lock);
  };
  const Result<std::size_t> places = answer.result();
  if (places && (places.value() > 0 || !wanted_any)) return grant(places.value());
  if (!places) {
    run_on(*runtime_->engine().system_thread(), [weak = members_, member, why = places.error()] {
      if (const auto members = weak.lock()) members->note_failure(member, why);
    });
  }
  run_at(runtime_->engine(), runtime_->now() + (runtime_->options().heartbeat / 8), [grant] { grant(0); });
}

}  // namespace askbus::detail
