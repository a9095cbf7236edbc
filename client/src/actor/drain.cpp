#include "actor/drain.hpp"

#include "actor/stop_protocol.hpp"

namespace askbus::detail {
namespace {

/// Nothing tells an endpoint that a caller has stopped waiting, so it has to look.
constexpr Duration between_reviews = std::chrono::milliseconds(25);

/// Without those that are below another, which stops them itself.
std::vector<std::shared_ptr<Cell>> draining_below(Cell& root) {
  std::vector<std::shared_ptr<Cell>> found;
  for (auto unseen = root.children.all(); !unseen.empty();) {
    std::shared_ptr<Cell> cell = std::move(unseen.back());
    unseen.pop_back();
    if (cell->stop_flags.drains) {
      found.push_back(std::move(cell));
    } else if (cell->stop_flags.tree_drains) {
      std::ranges::move(cell->children.all(), std::back_inserter(unseen));
    }
  }
  return found;
}

}  // namespace

void Drain::allow(const std::shared_ptr<ReplyChannel>& request) {
  const Runtime& runtime = cell_.runtime();
  if (request && request->deadline() == never) return requests_.add(request);
  deadline_ = std::max(deadline_, request ? request->deadline() : after(runtime.now(), usual_limit(runtime.options())));
}

void Drain::begin() {
  if (stage_ == Stage::serving) stage_ = Stage::responders;
  review();
}

bool Drain::stop_descendants() {
  if (stage_ == Stage::handlers) {
    stage_ = Stage::descendants;
    for (const auto& descendant : draining_below(cell_)) {
      const auto& ended = descendants_ended_.emplace_back(make_promise(descendant, {}, forever));
      ended->then_on(cell_.shared_from_this(), make_job([] {}));  // The turn itself asks again.
      obey(*descendant, Signal::graceful_stop, ended);
    }
  }
  while (!descendants_ended_.empty() && descendants_ended_.back()->done()) descendants_ended_.pop_back();
  if (descendants_ended_.empty() || !has_time()) return true;
  review_later();
  return false;
}

void Drain::hold_until_answered(Gate::Holder gate) {
  gates_.push_back(std::move(gate));
  review();
}

void Drain::review() {
  const bool owes = owes_answers() && !cell_.runtime().has_given_up();
  if (!owes) gates_.clear();
  if (stage_ == Stage::responders && !(owes && has_time())) {
    stage_ = Stage::handlers;
    cell_.receive(system_message::Drained());
  }
  if (stage_ == Stage::responders || !gates_.empty()) review_later();
}

void Drain::end() {
  stage_ = Stage::over;
  gates_.clear();
  descendants_ended_.clear();
  if (const auto timer = std::move(timer_)) timer->cancel("the endpoint has stopped");
}

bool Drain::owes_answers() {
  if (!cell_.stop_flags.drains) return false;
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
  return runtime.now() < deadline_ || !std::ranges::all_of(requests_.living(), &ReplyChannel::withdrawn);
}

void Drain::review_later() {
  if (timer_) return;
  timer_ = make_promise(cell_.shared_from_this(), {}, between_reviews);
  timer_->then_on(cell_.shared_from_this(), make_job([this] {
                    timer_ = nullptr;
                    review();
                  }));
}

}  // namespace askbus::detail
