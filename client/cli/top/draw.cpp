#include "style.hpp"
#include "top/report.hpp"

namespace askbus::cli {
namespace {

/// A name, then figures in columns, then a remark. Its rows are kept in the order of their urgency.
class Table {
 public:
  using Urgency = std::array<double, 5>;

  struct Row {
    std::vector<std::string> cells;
    std::string remark = {};
    Ink ink = Ink::plain;
    Urgency urgency = {};
  };

  explicit Table(std::vector<std::string> headings) : heading_{.cells = std::move(headings), .ink = Ink::bold} {}

  void add(Row row) {
    for (std::string& cell : row.cells) cell = printable(cell);
    row.remark = printable(row.remark);
    rows_.emplace(row.urgency, std::move(row));
  }

  [[nodiscard]] std::size_t size() const { return rows_.size(); }

  /// Appends the heading and up to `most` more lines.
  void draw(std::vector<std::string>& lines, std::size_t most, std::size_t columns, bool colour) const {
    if (rows_.empty() || most == 0) return;
    std::vector<const Row*> shown{&heading_};
    const std::size_t count = rows_.size() > most ? std::max<std::size_t>(most - 1, 1) : rows_.size();
    for (auto each = rows_.begin(); shown.size() <= count; ++each) shown.push_back(&each->second);
    std::vector<std::size_t> widths(heading_.cells.size());
    for (const Row* row : shown) {
      for (std::size_t at = 0; at < row->cells.size(); ++at)
        widths[at] = std::max(widths[at], width_of(row->cells[at]));
    }
    widths.front() = std::min(widths.front(), columns / 2);

    lines.emplace_back();
    for (const Row* row : shown) {
      std::string line = padded(shortened(row->cells.front(), widths.front()), widths.front());
      for (std::size_t at = 1; at < row->cells.size(); ++at) line += right_aligned(row->cells[at], widths[at] + 2);
      line += "  " + row->remark;
      line.erase(line.find_last_not_of(' ') + 1);
      lines.push_back(paint(shortened(line, columns), colour ? row->ink : Ink::plain));
    }
    if (count < rows_.size() && most > 1) lines.push_back("and " + std::to_string(rows_.size() - count) + " more");
  }

 private:
  Row heading_;
  std::multimap<Urgency, Row, std::greater<>> rows_;
};

std::string figure(const Rate& rate) { return rate ? brief(*rate) : "-"; }
std::string figure(std::uint64_t count) { return brief(static_cast<double>(count)); }

std::string figure(const std::optional<Percentiles>& times, float Percentiles::* which) {
  return times ? brief(std::chrono::duration<double, std::micro>((*times).*which)) : "-";
}

/// What stalls comes ahead of all that merely waits for it.
Table table_of_handlers(const Report& report) {
  Table table({"HANDLER", "MSG/S", "INBOX P99", "P50", "P99", "SLOWEST"});
  for (const EnvReport& env : report.envs) {
    for (const LatencyReport& each : env.latencies) {
      if (!each.recent.handler && !each.slowest) continue;
      const SlowestReport slowest = each.slowest.value_or(SlowestReport());
      table.add({{env.name + " " + each.endpoint_class + " " + each.type, figure(each.handled_rate),
                  figure(each.recent.inbox, &Percentiles::p99_us), figure(each.recent.handler, &Percentiles::p50_us),
                  figure(each.recent.handler, &Percentiles::p99_us),
                  each.slowest ? brief(std::chrono::duration<double, std::micro>(slowest.own_us)) : "-"},
                 slowest.path,
                 each.is_slow ? Ink::red : Ink::plain,
                 {slowest.own_us}});
    }
  }
  return table;
}

Table table_of_asks(const Report& report) {
  Table table({"CALLER", "ASK/S", "P50", "P99"});
  for (const EnvReport& env : report.envs) {
    for (const LatencyReport& each : env.latencies) {
      if (!each.recent.wait) continue;
      table.add({.cells = {env.name + (each.endpoint_class.empty() ? "" : " ") + each.endpoint_class + " " + each.type,
                           figure(each.asked_rate), figure(each.recent.wait, &Percentiles::p50_us),
                           figure(each.recent.wait, &Percentiles::p99_us)},
                 .urgency = {each.recent.wait->p99_us}});
    }
  }
  return table;
}

/// The time of its slowest handler if that is slow, or else 0. With a path, only that endpoint's count.
double stall_in(const EnvReport& env, std::string_view path = {}) {
  for (const LatencyReport& each : env.latencies) {
    if (each.is_slow && each.slowest && (path.empty() || each.slowest->path == path)) return each.slowest->own_us;
  }
  return 0;
}

Table::Row row_for(const EnvReport& env) {
  if (env.error) return {.cells = {env.name}, .remark = *env.error, .ink = Ink::red, .urgency = {1}};
  const double errors = env.error_rate.value_or(0) + env.failed_ask_rate.value_or(0);
  return {.cells = {env.name, figure(env.handled_rate), figure(env.queued), figure(env.error_rate),
                    figure(env.stats->pending_asks), figure(env.failed_ask_rate), figure(env.stats->dead_letters),
                    figure(env.bytes_received_rate), figure(env.bytes_sent_rate)},
          .ink = errors > 0 ? Ink::yellow : Ink::plain,
          .urgency = {0, stall_in(env), errors, static_cast<double>(env.queued), env.handled_rate.value_or(0)}};
}

Table::Row row_for(const std::string& name, const EndpointReport& endpoint, double stall) {
  const double errors = endpoint.error_rate.value_or(0);
  return {.cells = {name, figure(endpoint.handled_rate), figure(endpoint.queued), figure(endpoint.unanswered),
                    figure(endpoint.error_rate), figure(endpoint.handled), figure(endpoint.failures),
                    figure(endpoint.refusals)},
          .ink = endpoint.stuck.empty() ? (errors > 0 ? Ink::yellow : Ink::plain) : Ink::red,
          .urgency = {endpoint.stuck.empty() ? 0.0 : 1.0, stall, errors,
                      static_cast<double>(endpoint.queued + endpoint.unanswered), endpoint.handled_rate.value_or(0)}};
}

/// Both envs of a pair tell of it, and it gets one row.
Table table_of_sessions(const Report& report) {
  std::map<std::pair<std::string, std::string>, std::string> routes;
  for (const EnvReport& env : report.envs) {
    for (const auto& [peer, route] : env.sessions) routes.try_emplace(std::minmax(env.name, peer), route);
  }
  Table table({"SESSION"});
  for (const auto& [pair, route] : routes) table.add({{pair.first + " - " + pair.second}, route});
  return table;
}

/// The most rows that each table may have, if they are to share `rows` lines with their headings. On a small screen the
/// last tables are dropped, so that the others keep three.
std::size_t fair_share(std::vector<const Table*>& tables, std::size_t rows) {
  const auto fits = [&](std::size_t most) {
    std::size_t lines = 0;
    for (const Table* table : tables) lines += table->size() == 0 ? 0 : 2 + std::min(most, table->size());
    return lines <= rows;
  };
  if (fits(rows)) return rows;
  while (tables.size() > 5 && !fits(3)) tables.pop_back();
  while (tables.size() > 1 && !fits(1)) tables.pop_back();
  std::size_t most = 0;
  while (most < rows && fits(most + 1)) ++most;
  return most;
}

}  // namespace

std::vector<std::string> draw(const Report& report, std::size_t rows, std::size_t columns, bool colour) {
  Table envs({"ENV", "MSG/S", "QUEUED", "ERR/S", "ASKING", "FAILED/S", "DEAD", "IN B/S", "OUT B/S"});
  Table endpoints({"ENDPOINT", "MSG/S", "QUEUED", "OPEN", "ERR/S", "HANDLED", "FAILURES", "REFUSALS"});
  Table stuck({"STUCK"});
  Table hosts({"SERVICE AT HOST"});
  Table dead({"DEAD LETTERS OF", "COUNT", "AGO"});
  for (const EnvReport& env : report.envs) {
    envs.add(row_for(env));
    for (const Inspection::Entities& each : env.entities) {
      hosts.add({{each.service + " at " + env.name},
                 in_words(each),
                 each.trouble.empty() ? Ink::plain : Ink::red,
                 {each.trouble.empty() ? 0.0 : 1.0}});
    }
    for (const EndpointReport& each : env.endpoints) {
      const std::string name = env.name + each.path;
      endpoints.add(row_for(name, each, stall_in(env, each.path)));
      for (const Inspection::Work& work : each.stuck)
        stuck.add({{name}, in_words(work), Ink::red, {static_cast<double>(work.age.count())}});
    }
    for (const auto& [target, type, reason, count, age] : env.dead_letters) {
      const std::string remark = std::string(reason).append(": ").append(type).append(" to ").append(target);
      dead.add({{env.name, figure(count), brief(age)}, remark, Ink::plain, {-static_cast<double>(age.count())}});
    }
  }

  std::vector lines{shortened(report.time + "  envs: " + std::to_string(report.envs.size()), columns)};
  const Table sessions = table_of_sessions(report);
  const Table handlers = table_of_handlers(report);
  const Table asks = table_of_asks(report);
  std::vector<const Table*> tables{&handlers, &envs, &endpoints, &stuck, &dead, &hosts, &asks, &sessions};
  const std::size_t most = fair_share(tables, rows - 1);
  for (const Table* table : tables) table->draw(lines, most, columns, colour);
  return lines;
}

}  // namespace askbus::cli
