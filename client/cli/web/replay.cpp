#include "web/replay.hpp"

#include <ranges>

#include "hash.hpp"
#include "tap/capture.hpp"
#include "wire/envelope.hpp"

namespace askbus::cli {
namespace {

/// What an env would have said of itself, as far as its traffic shows. An endpoint's path stands for its class, and the
/// time from an ask to its answer for that in the handler.
class Witness {
 public:
  void posted(const Event& event) {
    constexpr std::string_view topics = "/topics/";
    if (!event.to.path.starts_with(topics)) return void(++flows_[{event.to.env, {}}].messages);
    // It is on the wire once for each env that subscribes.
    if (std::exchange(last_publication_, event.id) != event.id || event.id == 0)
      ++flows_[{{}, event.to.path.substr(topics.size())}].messages;
  }

  void failed_at(std::string_view env) { ++flows_[{env, {}}].failures; }

  void got(const Event& event) {
    ++stats_.handled;
    ++endpoints_[endpoint_at(event.to.path)].handled;
  }

  void ended(const Event& event, std::string_view path) {
    if (event.is_failure()) {
      ++stats_.refusals;
      ++endpoints_[endpoint_at(path)].refusals;
    }
    if (!event.latency_us) return;
    const Duration time = std::chrono::microseconds(std::min<std::uint64_t>(*event.latency_us, UINT32_MAX));
    Inspection::Latency& latency = latencies_[{endpoint_at(path), event.type}];
    latency.handler.add(Histogram::bucket_of(time), 1);
    latency.handler.total_seconds += std::chrono::duration<double>(time).count();
    if (!latency.slowest || time > latency.slowest->time) latency.slowest = {time, std::string(path)};
  }

  void returned(const Event& event) {
    std::string_view reason;
    try {
      if (event.body) reason = to_string(wire::decode_failure(*event.body).code());
    } catch (const Error&) {
      reason = "unknown";
    }
    dead_letters_[{event.from.path, event.type, reason}] += event.id;
    stats_.dead_letters += event.id;
  }

  [[nodiscard]] Inspection inspection() const {
    constexpr std::size_t most = 1000;
    Inspection seen{.stats = stats_, .endpoint_count = endpoints_.size()};
    for (const auto& [path, counts] : endpoints_ | std::views::take(most)) {
      seen.endpoints.push_back({.path = std::string(path),
                                .uid = stable_hash(path),
                                .handled = counts.handled,
                                .refusals = counts.refusals});
    }
    for (const auto& [key, count] : dead_letters_ | std::views::take(most))
      seen.dead_letters.push_back({std::string(key[0]), std::string(key[1]), std::string(key[2]), count});
    seen.latencies.emplace();
    for (const auto& [key, latency] : latencies_ | std::views::take(most))
      seen.latencies->push_back(
          {std::string(key.first), std::string(key.second), {}, latency.handler, {}, latency.slowest});
    seen.flows.emplace();
    for (const auto& [key, flow] : flows_ | std::views::take(most))
      seen.flows->push_back({std::string(key.first), {}, std::string(key.second), flow.messages, flow.failures});
    return seen;
  }

 private:
  using Pair = std::pair<std::string_view, std::string_view>;

  /// All entities of a service count as one.
  static std::string_view endpoint_at(std::string_view path) {
    constexpr std::string_view entities = "/entities/";
    return path.starts_with(entities) ? path.substr(0, path.find('/', entities.size())) : path;
  }

  Stats stats_;
  std::map<std::string_view, Inspection::Endpoint> endpoints_;
  std::map<Pair, Inspection::Latency> latencies_;
  std::map<Pair, Inspection::Flow> flows_;
  std::map<std::array<std::string_view, 3>, std::uint64_t> dead_letters_;
  std::uint64_t last_publication_ = 0;
};

struct Witnesses {
  void take(const Event& event) {
    if (event.to.path.starts_with("/system/") || event.from.path.starts_with("/system/")) return;
    Witness& sender = by_env[event.from.env];
    Witness& receiver = by_env[event.to.env];
    if (event.kind == "send" || event.kind == "ask") {
      sender.posted(event);
      receiver.got(event);
      if (event.to.path.starts_with("/topics/"))
        members.topics[std::string(event.to.path.substr(8))].emplace(event.to.env);
    }
    if (event.kind == "reply" || event.kind == "error") sender.ended(event, event.from.path);
    if (event.kind == "cancel") receiver.ended(event, event.to.path);
    if (event.kind == "dead_letter") sender.returned(event);
    if (event.is_failure())
      event.kind == "cancel" ? sender.failed_at(event.to.env) : receiver.failed_at(event.from.env);
  }

  std::map<std::string_view, Witness> by_env;
  Members members;
};

Sighting sighting_at(std::string_view name, Inspection seen, std::uint64_t uptime_us) {
  seen.incarnation = stable_hash(name);
  seen.uptime = std::chrono::microseconds(uptime_us);
  return {std::string(name), std::move(seen)};
}

// The charts get a point for each step, and the rest is of the whole.
void fill(Board& board, const MessageLog::Contents& log, const std::string& trouble) {
  constexpr std::uint64_t steps = 60;
  const std::uint64_t began = log.entries.empty() ? 0 : log.entries.front().event.time_us;
  std::uint64_t length = 1000;
  for (const MessageLog::Entry& each : log.entries)
    length = std::max(length, std::max(each.event.time_us, began) - began);
  length = std::min(length, std::uint64_t{1} << 50U);

  Witnesses witnesses;
  std::set<std::string> envs;
  auto next = log.entries.begin();
  for (std::uint64_t step = 1; step <= steps; ++step) {
    const std::uint64_t passed = length * step / steps;
    for (; next != log.entries.end() && (step == steps || next->event.time_us <= began + passed); ++next)
      witnesses.take(next->event);
    for (const auto& [name, witness] : witnesses.by_env) {
      if (envs.emplace(name).second) board.add(sighting_at(name, {}, 0), began);
      board.add(sighting_at(name, witness.inspection(), passed), began + passed);
    }
  }
  for (const auto& [name, witness] : witnesses.by_env) {
    Comparer whole;
    whole.next(sighting_at(name, {}, 0));
    board.set(whole.next(sighting_at(name, witness.inspection(), length)));
  }
  board.end_round(envs, witnesses.members, trouble);
}

}  // namespace

void replay(const std::string& file, MessageLog& log, Board& board) {
  CaptureReader capture(file);
  std::string trouble;
  while (trouble.empty() && capture.next()) {
    if (log.is_full()) {
      trouble =
          "The capture is too long to show whole. Cut it down with `askbus tap --read FILE --record PART` and a "
          "filter.";
    } else {
      capture.is_remark() ? log.remark(capture.remark()) : log.show(capture.event());
    }
  }
  if (capture.cut_short()) trouble = "The capture was cut short. All but its last record is shown.";
  log.read([&](const MessageLog::Contents& contents) { fill(board, contents, trouble); });
}

}  // namespace askbus::cli
