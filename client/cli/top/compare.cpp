#include "top/report.hpp"

namespace askbus::cli {
namespace {

using Endpoint = Inspection::Endpoint;

/// Turns two counts into a rate, by the clock of the env that counted.
class Interval {
 public:
  Interval(const Inspection* before, const Inspection& now)
      : seconds_(before == nullptr ? 0 : Seconds(now.uptime).count() - Seconds(before->uptime).count()) {}

  [[nodiscard]] Rate rate(std::uint64_t before, std::uint64_t now) const {
    return seconds_ > 0 && now >= before ? Rate(static_cast<double>(now - before) / seconds_) : Rate();
  }

 private:
  using Seconds = std::chrono::duration<double>;
  double seconds_;
};

std::uint64_t errors_of(const auto& counts) { return counts.failures + counts.refusals; }

std::vector<EndpointReport> compare_endpoints(const Inspection* before, const Inspection& now) {
  const Interval interval(before, now);
  std::map<std::uint64_t, const Endpoint*> earlier;
  if (before != nullptr) {
    for (const Endpoint& each : before->endpoints) earlier[each.uid] = &each;
  }
  const bool all_were_listed = before != nullptr && before->endpoint_count == earlier.size();
  const Endpoint unborn;

  std::vector<EndpointReport> reports;
  for (const Endpoint& each : now.endpoints) {
    EndpointReport& report = reports.emplace_back(
        EndpointReport{each.path, each.queued, each.unanswered, each.handled, each.failures, each.refusals});
    std::ranges::copy_if(each.work, std::back_inserter(report.stuck),
                         [](const Inspection::Work& work) { return work.age.count() >= 1000; });
    const auto found = earlier.find(each.uid);
    if (found == earlier.end() && !all_were_listed) continue;
    const Endpoint& was = found == earlier.end() ? unborn : *found->second;
    report.handled_rate = interval.rate(was.handled, each.handled);
    report.error_rate = interval.rate(errors_of(was), errors_of(each));
  }
  return reports;
}

EnvReport compare_env(const std::string& name, const Inspection* before, const Inspection& now) {
  const Interval interval(before, now);
  const Stats was = before != nullptr ? before->stats : Stats();
  const Stats& is = now.stats;
  return {.name = name,
          .stats = is,
          .handled_rate = interval.rate(was.handled, is.handled),
          .error_rate = interval.rate(errors_of(was), errors_of(is)),
          .failed_ask_rate = interval.rate(was.failed_asks, is.failed_asks),
          .bytes_received_rate = interval.rate(was.links.bytes_received, is.links.bytes_received),
          .bytes_sent_rate = interval.rate(was.links.bytes_sent, is.links.bytes_sent),
          .queued = now.queued,
          .endpoint_count = now.endpoint_count,
          .endpoints = compare_endpoints(before, now),
          .dead_letters = now.dead_letters,
          .sessions = routes_in(now),
          .entities = now.entities.value_or(std::vector<Inspection::Entities>())};
}

}  // namespace

std::vector<EnvReport> compare(const std::vector<Sighting>& before, const std::vector<Sighting>& now) {
  std::map<std::uint64_t, const Inspection*> by_incarnation;
  for (const Sighting& each : before) {
    if (each.inspection) by_incarnation[each.inspection->incarnation] = &*each.inspection;
  }
  std::vector<EnvReport> reports;
  reports.reserve(now.size());
  for (const auto& [name, seen, error] : now) {
    reports.push_back(seen ? compare_env(name, by_incarnation[seen->incarnation], *seen)
                           : EnvReport{.name = name, .error = error});
  }
  return reports;
}

}  // namespace askbus::cli
