#include "runtime/drain.hpp"

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {
namespace {

/// Nothing tells an endpoint that a caller has stopped waiting, so it has to look.
constexpr Duration between_reviews = std::chrono::milliseconds(25);

/// Without those that are below another, which stops them itself.
std::vector<std::shared_ptr<Cell>> members_below(Cell& root) {
  std::vector<std::shared_ptr<Cell>> members;
  for (auto unseen = root.family().all(); !unseen.empty();) {
    std::shared_ptr<Cell> cell = std::move(unseen.back());
    unseen.pop_back();
    if (cell->was_a_member()) {
      members.push_back(std::move(cell));
    } else if (cell->drains()) {
      std::ranges::move(cell->family().all(), std::back_inserter(unseen));
    }
  }
  return members;
}

}  // namespace

void Drain::allow(const std::shared_ptr<Asker>& request) {
  const Runtime& runtime = cell_.runtime();
  if (request && request->deadline() == never) return requests_.add(request);
  deadline_ = std::max(deadline_, request ? request->deadline() : after(runtime.now(), usual_limit(runtime.options())));
}

void Drain::begin() {
  if (stage_ == Stage::serving) stage_ = Stage::responders;
  review();
}

bool Drain::stop_members_below() {
  if (stage_ == Stage::handlers) {
    stage_ = Stage::members_below;
    for (const auto& member : members_below(cell_)) {
      const auto& ended = members_ended_.emplace_back(make_promise(member, {}, forever));
      ended->then_in_turn(cell_.shared_from_this(), make_job([] {}));  // The turn itself asks again.
      member->obey(Signal::graceful_stop, ended);
    }
  }
  while (!members_ended_.empty() && members_ended_.back()->done()) members_ended_.pop_back();
  if (members_ended_.empty() || !has_time()) return true;
  review_later();
  return false;
}

void Drain::keep_until_answered(std::shared_ptr<void> token) {
  tokens_.push_back(std::move(token));
  review();
}

void Drain::review() {
  const bool owes = owes_answers() && !cell_.runtime().has_given_up();
  if (!owes) tokens_.clear();
  if (stage_ == Stage::responders && !(owes && has_time())) {
    stage_ = Stage::handlers;
    cell_.life().poison();
  }
  if (stage_ == Stage::responders || !tokens_.empty()) review_later();
}

void Drain::end() {
  stage_ = Stage::over;
  tokens_.clear();
  members_ended_.clear();
  if (const auto timer = std::move(timer_)) timer->cancel("the endpoint has stopped");
}

bool Drain::owes_answers() {
  if (!cell_.was_a_member()) return false;
  std::ranges::copy(responders_.take(), std::back_inserter(unanswered_));
  for (; !unanswered_.empty(); unanswered_.pop_back()) {
    const std::shared_ptr<DeferredReply> responder = unanswered_.back().lock();
    if (responder && responder->awaited()) return true;
  }
  return false;
}

bool Drain::has_time() const {
  const Runtime& runtime = cell_.runtime();
  if (runtime.has_given_up()) return false;
  return runtime.now() < deadline_ || !std::ranges::all_of(requests_.living(), &Asker::withdrawn);
}

void Drain::review_later() {
  if (timer_) return;
  timer_ = make_promise(cell_.shared_from_this(), {}, between_reviews);
  timer_->then_in_turn(cell_.shared_from_this(), make_job([this] {
                         timer_ = nullptr;
                         review();
                       }));
}

}  // namespace askbus::detail
