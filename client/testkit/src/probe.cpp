#include <askbus/testkit/probe.hpp>

#include <deque>

#include "ask/recipient.hpp"
#include "ask/runtime.hpp"
#include "names.hpp"
#include "text.hpp"

namespace askbus::testkit {

/// Passes what arrives from the probe's endpoint to the test's thread.
class ProbeBase::Arrivals {
 public:
  void push(Arrival arrival) {
    std::unique_lock lock(mutex_);
    queue_.push_back(std::move(arrival));
    const auto waiter = std::exchange(waiter_, nullptr);
    lock.unlock();
    if (waiter) waiter->reply({});
  }

  std::optional<Arrival> pop(const RpcEndpointRef& probe, Duration within) {
    std::unique_lock lock(mutex_);
    if (queue_.empty()) {
      const auto waiter = waiter_ = detail::make_promise(probe.recipient(), {}, forever);
      lock.unlock();
      // Given no time, wait() would not step a TestEnv at all.
      if (!probe.recipient()->runtime().engine().drive([&] { return waiter->done(); }, within)) waiter->wait(within);
      lock.lock();
      waiter_ = nullptr;
    }
    if (queue_.empty()) return std::nullopt;
    Arrival arrival = std::move(queue_.front());
    queue_.pop_front();
    return arrival;
  }

 private:
  std::mutex mutex_;
  std::deque<Arrival> queue_;
  std::shared_ptr<detail::Pending> waiter_;
};

ProbeBase::ProbeBase(RpcEnv& env, std::string name)
    : env_(env),
      name_(name.empty() ? concat("probe-", new_incarnation()) : std::move(name)),
      arrivals_(std::make_shared<Arrivals>()) {}

ProbeBase::~ProbeBase() { env_.stop(ref_); }

void ProbeBase::watch(const RpcEndpointRef& target) {
  in_turn([target](RpcEndpoint& probe) { probe.watch(target); });
}

void ProbeBase::unwatch(const RpcEndpointRef& target) {
  in_turn([target](RpcEndpoint& probe) { probe.unwatch(target); });
}

void ProbeBase::watch_dead_letters() {
  env_.on_dead_letter([while_it_lives = std::weak_ptr(arrivals_)](const DeadLetter& letter) {
    if (const auto arrivals = while_it_lives.lock()) {
      arrivals->push({.what = concat("a dead letter: ", letter.type, " to ", letter.target, ": ", letter.text),
                      .value = std::make_shared<DeadLetter>(letter),
                      .sender = {}});
    }
  });
}

void ProbeBase::expect_nothing(Duration during) {
  if (const auto arrival = arrivals_->pop(ref_, during)) mismatch("nothing", *arrival);
}

void ProbeBase::record(Arrivals& arrivals, Arrival arrival) { arrivals.push(std::move(arrival)); }

void ProbeBase::in_turn(std::function<void(RpcEndpoint&)> function) { ref_.ask(RunInTurn{std::move(function)}).get(); }

ProbeBase::Arrival ProbeBase::next(std::string_view what, Duration within) {
  std::optional<Arrival> arrival = arrivals_->pop(ref_, within);
  if (!arrival)
    throw Unexpected(concat(ref_.path(), " expected ", what, ", and got nothing within ", format_duration(within)));
  last_sender_ = arrival->sender;
  return std::move(*arrival);
}

void ProbeBase::mismatch(std::string_view expected, const Arrival& found) const {
  throw Unexpected(concat(ref_.path(), " expected ", expected, ", and got ", found.what));
}

}  // namespace askbus::testkit
