#include <askbus/inspection.hpp>

#include <charconv>

#include "text.hpp"

namespace askbus {
namespace {

std::string number(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general).ptr};
}

std::string label(std::string_view name, std::string_view value) {
  std::string text = concat(name, "=\"");
  for (const char each : printable(value)) {
    if (each == '"' || each == '\\') text += '\\';
    text += each;
  }
  return text + '"';
}

class Page {
 public:
  explicit Page(std::span<const Inspection> envs) : envs_(envs) {}

  void add_number(std::string_view name, std::string_view help, std::uint64_t (*value_of)(const Stats&)) {
    begin(name, name.ends_with("_total") ? "counter" : "gauge", help);
    for (const Inspection& env : envs_) add(name, label("env", env.env), concat(value_of(env.stats)));
  }

  void add_histograms(std::string_view name, std::string_view help, Histogram Inspection::Latency::* which) {
    begin(name, "histogram", help);
    for (const Inspection& env : envs_) {
      if (!env.latencies) continue;
      for (const Inspection::Latency& each : *env.latencies) {
        if ((each.*which).counts.empty()) continue;
        add_histogram(
            name,
            concat(label("env", env.env), ",", label("class", each.endpoint_class), ",", label("type", each.type)),
            each.*which);
      }
    }
  }

  std::string text;

 private:
  /// 1, 2.5 and 5 times each power of ten, from 10 us to 10 s.
  static bool is_shown(std::size_t bucket) {
    const Duration bound = Histogram::upper_bound(bucket);
    return bound >= std::chrono::microseconds(10) && bound <= std::chrono::seconds(10) &&
           (bucket % 10 == 0 || bucket % 10 == 4 || bucket % 10 == 7);
  }

  void add_histogram(std::string_view name, const std::string& labels, const Histogram& histogram) {
    const std::string buckets = concat(name, "_bucket");
    std::uint64_t within = 0;
    for (std::size_t bucket = 0; bucket < Histogram::buckets; ++bucket) {
      within += histogram.count_in(bucket);
      if (!is_shown(bucket)) continue;
      const double bound = std::chrono::duration<double>(Histogram::upper_bound(bucket)).count();
      add(buckets, concat(labels, ",", label("le", number(bound))), concat(within));
    }
    add(buckets, concat(labels, ",", label("le", "+Inf")), concat(within));
    add(concat(name, "_sum"), labels, number(histogram.total_seconds));
    add(concat(name, "_count"), labels, concat(within));
  }

  void begin(std::string_view name, std::string_view kind, std::string_view help) {
    text += concat("# HELP askbus_", name, " ", help, "\n# TYPE askbus_", name, " ", kind, "\n");
  }

  void add(std::string_view name, std::string_view labels, std::string_view value) {
    text += concat("askbus_", name, "{", labels, "} ", value, "\n");
  }

  std::span<const Inspection> envs_;
};

}  // namespace

std::string to_prometheus(std::span<const Inspection> envs) {
  using Latency = Inspection::Latency;
  Page page(envs);
  page.add_number("handled_total", "Messages given to a handler.", [](const Stats& its) { return its.handled; });
  page.add_number("failures_total", "Exceptions that went to supervision, and Responders dropped unanswered.",
                  [](const Stats& its) { return its.failures; });
  page.add_number("refusals_total", "Errors that a handler gave on purpose, or passed on.",
                  [](const Stats& its) { return its.refusals; });
  page.add_number("failed_asks_total", "The env's own asks that ended in an error.",
                  [](const Stats& its) { return its.failed_asks; });
  page.add_number("dead_letters_total", "Messages that came to nothing.",
                  [](const Stats& its) { return its.dead_letters; });
  page.add_number("late_replies_total", "Replies that came after their ask had ended.",
                  [](const Stats& its) { return its.late_replies; });
  page.add_number("pending_asks", "The env's own asks that wait for an answer.",
                  [](const Stats& its) { return its.pending_asks; });
  page.add_number("sessions", "Open sessions with other envs.", [](const Stats& its) { return its.sessions; });
  page.add_number("env_received_bytes_total", "Bytes received on the env's links.",
                  [](const Stats& its) { return its.links.bytes_received; });
  page.add_number("env_sent_bytes_total", "Bytes sent on the env's links.",
                  [](const Stats& its) { return its.links.bytes_sent; });
  page.add_histograms("inbox_seconds", "Time from a message's arrival in an inbox until its handler begins.",
                      &Latency::inbox);
  page.add_histograms("handler_seconds", "Time from a handler's beginning until it has ended or answered.",
                      &Latency::handler);
  page.add_histograms("ask_seconds", "Time that a caller of this class waits for an ask to end.", &Latency::wait);
  return std::move(page.text);
}

}  // namespace askbus
