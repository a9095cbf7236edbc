#pragma once

#include <algorithm>

#include "messages.hpp"

namespace askbus::test::faults {

/// Checks that numbers come once and in order.
class Counter : public RpcEndpoint {
 public:
  using Handles = Messages<Number, AskedNumber, Report, Configure, Flood, NeverAnswered>;

  void on_disconnected(const EnvId& /*peer*/) { ++tally_.sessions_ended; }

  void receive(Number number) {
    work();
    count(number.stream, number.value);
    if (configured_.next) configured_.next->send(std::move(number));
  }

  std::uint64_t receive_and_reply(AskedNumber number) {
    count(number.stream, number.value);
    return number.value;
  }

  void receive_and_reply(Report report, Responder<Tally> responder) {
    awaited_ = report;
    reporter_ = std::move(responder);
    report_if_due();
  }

  void receive_and_reply(Configure configure) { configured_ = std::move(configure); }
  void receive_and_reply(NeverAnswered /*ask*/, Responder<void> responder) { kept_.push_back(std::move(responder)); }

  Task<> receive(Flood flood) {
    const std::uint64_t stream = env().id().incarnation;
    for (std::uint64_t i = flood.awaits ? 1 : 0; i < flood.size; ++i) flood.target.send(Number{stream, ++sent_});
    if (flood.awaits) {
      const std::uint64_t value = ++sent_;
      co_await flood.target.ask<AskedNumber>(stream, value);
    }
    if (--flood.bursts > 0) self().send(std::move(flood));
  }

 private:
  /// It spins, because no sleep is as short as the work on one message.
  void work() const {
    if (configured_.work == Duration::zero()) return;
    for (const TimePoint done = now() + configured_.work; now() < done;) {
    }
  }

  void count(std::uint64_t stream, std::uint64_t value) {
    std::uint64_t& latest = tally_.latest[stream];
    ++tally_.received;
    if (value <= latest) return void(++tally_.repeated);
    tally_.skipped += value - std::exchange(latest, value) - 1;
    if (value == awaited_.value) report_if_due();
  }

  void report_if_due() {
    const auto reached = std::ranges::count_if(tally_.latest, [&](auto each) { return each.second >= awaited_.value; });
    if (reporter_ && std::cmp_greater_equal(reached, awaited_.streams)) std::exchange(reporter_, {})->reply(tally_);
  }

  Configure configured_;
  Tally tally_;
  Report awaited_;
  std::optional<Responder<Tally>> reporter_;
  std::vector<Responder<void>> kept_;
  std::uint64_t sent_ = 0;
};

}  // namespace askbus::test::faults
