#include "web/board.hpp"

#include "json/json_of.hpp"
#include "text.hpp"

namespace askbus::cli {
namespace {

constexpr std::uint64_t charted_us = 120'000'000;

struct Suspect {
  std::string env;
  LatencyReport handler;
  ASKBUS_FIELDS(env, handler);
};

struct Overview {
  std::string source;
  bool is_capture = false;
  std::string trouble;
  BusMap map;
  std::vector<Suspect> slowest = {};
  ASKBUS_FIELDS(source, is_capture, trouble, map, slowest);
};

template <class Chart>
struct Detail {
  EnvReport report;
  std::uint64_t from_us = 0;
  std::uint64_t to_us = 0;
  std::vector<Chart> charts = {};
  ASKBUS_FIELDS(report, from_us, to_us, charts);
};

}  // namespace

void Board::add(const Sighting& sighting, std::uint64_t time_us) {
  const std::scoped_lock lock(mutex_);
  if (first_us_ == 0) first_us_ = time_us;
  last_us_ = time_us;
  const EnvReport& report = reports_[sighting.name] = comparer_.next(sighting);
  Past& past = pasts_[sighting.name];
  past.counts.reset();
  if (const std::optional<Inspection>& seen = sighting.inspection)
    past.counts = {.env = sighting.name, .stats = seen->stats, .latencies = seen->latencies};
  for (const LatencyReport& each : report.latencies) {
    if (!each.latest.handler && !each.latest.wait) continue;
    Chart& chart =
        past.charts.try_emplace({each.endpoint_class, each.type}, Chart{each.endpoint_class, each.type}).first->second;
    chart.points.push_back({time_us, each.latest});
  }
  if (is_capture_) return;
  for (auto each = past.charts.begin(); each != past.charts.end();) {
    std::erase_if(each->second.points, [&](const Point& point) { return point.time_us + charted_us < time_us; });
    each = each->second.points.empty() ? past.charts.erase(each) : std::next(each);
  }
}

void Board::set(EnvReport report) {
  const std::scoped_lock lock(mutex_);
  EnvReport& place = reports_[report.name];
  place = std::move(report);
}

void Board::end_round(const std::set<std::string>& envs, Members members, std::string trouble) {
  const std::scoped_lock lock(mutex_);
  const auto has_left = [&envs](const auto& each) { return !envs.contains(each.first); };
  std::erase_if(reports_, has_left);
  std::erase_if(pasts_, has_left);
  comparer_.end_round();
  members_ = std::move(members);
  trouble_ = std::move(trouble);
}

std::string Board::overview() const {
  constexpr std::size_t most_suspects = 6;
  const std::scoped_lock lock(mutex_);
  Overview overview{source_, is_capture_, trouble_, map_of(reports_, members_)};
  std::multimap<double, std::pair<const std::string*, const LatencyReport*>, std::greater<>> by_time;
  for (const auto& [name, env] : reports_) {
    for (const LatencyReport& each : env.latencies) {
      if (each.slowest) by_time.emplace(each.slowest->own_us, std::pair(&name, &each));
    }
  }
  for (auto each = by_time.begin(); each != by_time.end() && overview.slowest.size() < most_suspects; ++each) {
    const auto& [name, handler] = each->second;
    overview.slowest.push_back({*name, *handler});
  }
  return json_of(overview);
}

std::optional<std::string> Board::detail(const std::string& env) const {
  const std::scoped_lock lock(mutex_);
  const auto report = reports_.find(env);
  if (report == reports_.end()) return std::nullopt;
  Detail<Chart> detail{report->second, is_capture_ ? first_us_ : std::max(first_us_, last_us_ - charted_us), last_us_};
  if (const auto past = pasts_.find(env); past != pasts_.end()) {
    for (const auto& [key, chart] : past->second.charts) detail.charts.push_back(chart);
  }
  return json_of(detail);
}

std::string Board::metrics() const {
  std::vector<Inspection> all;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, past] : pasts_) {
    if (past.counts) all.push_back(*past.counts);
  }
  return to_prometheus(all) +
         concat(
             "# HELP askbus_web_bus_up Whether a broker answers.\n# TYPE askbus_web_bus_up gauge\naskbus_web_bus_up ",
             trouble_.empty() ? 1 : 0,
             "\n# HELP askbus_web_silent_envs Envs that did not answer their last inspection.\n"
             "# TYPE askbus_web_silent_envs gauge\naskbus_web_silent_envs ",
             pasts_.size() - all.size(), "\n");
}

}  // namespace askbus::cli
