#include "top/comparer.hpp"

namespace askbus::cli {
namespace {

using Endpoint = Inspection::Endpoint;
using Latency = Inspection::Latency;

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
    report.endpoint_class = each.endpoint_class;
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

template <class T>
std::span<const T> all_of(const std::optional<std::vector<T>>& list) {
  return list ? std::span<const T>(*list) : std::span<const T>();
}

double microseconds_in(Duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

std::optional<Percentiles> percentiles_of(const Histogram& histogram) {
  const std::uint64_t count = histogram.count();
  if (count == 0) return std::nullopt;
  // With few times in a bucket, its middle is nearer to them than its end.
  const double last = 1 - (0.5 / static_cast<double>(count));
  const auto at = [&](double fraction) {
    return static_cast<float>(microseconds_in(histogram.percentile(std::min(fraction, last)).value_or(Duration())));
  };
  return Percentiles{at(0.5), at(0.99), at(1)};
}

/// An env's latencies at some earlier time.
class Baseline {
 public:
  explicit Baseline(std::span<const Latency> all) {
    for (const Latency& each : all) series_[{each.endpoint_class, each.type}] = &each;
  }

  [[nodiscard]] const Latency& of(const Latency& now) const {
    const auto found = series_.find({now.endpoint_class, now.type});
    return found != series_.end() ? *found->second : empty_;
  }

  [[nodiscard]] Times times_until(const Latency& now) const {
    const Latency& was = of(now);
    return {percentiles_of(now.inbox.since(was.inbox)), percentiles_of(now.handler.since(was.handler)),
            percentiles_of(now.wait.since(was.wait))};
  }

 private:
  std::map<std::pair<std::string_view, std::string_view>, const Latency*> series_;
  Latency empty_;
};

std::vector<LatencyReport> compare_latencies(const Baseline& older, const Inspection* before, const Inspection& now) {
  const Interval interval(before, now);
  const Baseline last(all_of(before != nullptr ? before->latencies : now.latencies));
  std::vector<LatencyReport> reports;
  for (const Latency& each : all_of(now.latencies)) {
    const Latency& was = last.of(each);
    LatencyReport report{each.endpoint_class,
                         each.type,
                         interval.rate(was.handler.count(), each.handler.count()),
                         interval.rate(was.wait.count(), each.wait.count()),
                         older.times_until(each),
                         last.times_until(each)};
    if (each.slowest) report.slowest = {microseconds_in(each.slowest->time), each.slowest->path, each.slowest->age};
    report.is_slow = each.slowest && each.slowest->time >= std::chrono::milliseconds(100);
    if (report.slowest || report.recent.handler || report.recent.wait) reports.push_back(std::move(report));
  }
  std::ranges::stable_sort(reports, std::greater(),
                           [](const auto& each) { return each.slowest ? each.slowest->own_us : -1; });
  return reports;
}

std::vector<FlowReport> compare_flows(const Inspection* before, const Inspection& now) {
  const Interval interval(before, now);
  // Services of one name in two clusters count as one.
  const auto sums_of = [](const Inspection* seen) {
    std::map<std::array<std::string, 3>, Inspection::Flow> sums;
    for (const Inspection::Flow& each : seen != nullptr ? all_of(seen->flows) : std::span<const Inspection::Flow>()) {
      Inspection::Flow& sum = sums[{each.env, each.service, each.topic}];
      sum.messages += each.messages;
      sum.failures += each.failures;
    }
    return sums;
  };
  auto earlier = sums_of(before);
  std::vector<FlowReport> reports;
  for (const auto& [key, sum] : sums_of(&now)) {
    const Inspection::Flow& was = earlier[key];
    reports.push_back(
        {key[0], key[1], key[2], interval.rate(was.messages, sum.messages), interval.rate(was.failures, sum.failures)});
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
          .entities = now.entities.value_or(std::vector<Inspection::Entities>()),
          .flows = compare_flows(before, now)};
}

}  // namespace

EnvReport Comparer::next(const Sighting& sighting) {
  if (!sighting.inspection) return {.name = sighting.name, .error = sighting.error};
  const Inspection& now = *sighting.inspection;
  Past& past = by_incarnation_[now.incarnation];
  if (!past.last || now.uptime.count() / 1000 - past.newer_at.count() / 1000 >= 30'000) {
    past.older = std::exchange(past.newer, now.latencies.value_or(std::vector<Latency>()));
    past.newer_at = now.uptime;
  }
  const Inspection* const before = past.last ? &*past.last : nullptr;
  EnvReport report = compare_env(sighting.name, before, now);
  report.latencies = compare_latencies(Baseline(past.older), before, now);
  past.last = now;
  past.rounds_missed = 0;
  return report;
}

void Comparer::end_round() {
  constexpr int most_missed = 20;
  for (auto each = by_incarnation_.begin(); each != by_incarnation_.end();)
    each = ++each->second.rounds_missed > most_missed ? by_incarnation_.erase(each) : std::next(each);
}

}  // namespace askbus::cli
