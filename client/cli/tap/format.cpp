#include "tap/format.hpp"

#include <ctime>

#include "json/json.hpp"
#include "text.hpp"

namespace askbus::cli {
namespace {

constexpr std::uint64_t million = 1'000'000;

/// In UTC. `format` is strftime's, and ends with the seconds.
std::string time_of(const Event& event, const char* format) {
  const auto seconds = static_cast<std::time_t>(event.time_us / million);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), format, &parts);
  return concat(text.data(), ".", std::to_string(million + event.time_us % million).substr(1));
}

std::string uri_of(const Event::Party& party) { return text_to_json(concat("askbus://", party.env, party.path)); }

std::string shortened(std::string json) {
  constexpr std::size_t longest = 100;
  if (json.size() <= longest) return json;
  std::size_t end = longest;
  while (utf8_length(std::string_view(json).substr(end)) == 0) --end;
  return concat(std::string_view(json).substr(0, end), "...");
}

}  // namespace

std::string as_json(const Event& event) {
  std::string line = concat(R"({"time":")", time_of(event, "%FT%T"), R"(Z","kind":")", to_string(event.kind), "\"");
  const auto add = [&line](std::string_view key, const auto& value) { line += concat(",\"", key, "\":", value); };
  add("from", uri_of(event.from));
  add("to", uri_of(event.to));
  add("type", text_to_json(event.type));
  add("id", event.id);
  add("bytes", event.body.size());
  if (event.latency_us) add("latency_us", *event.latency_us);
  if (!event.traceparent.empty()) add("traceparent", text_to_json(event.traceparent));
  add("body", event.body.empty() ? "null" : to_json(event.body));
  return line += '}';
}

std::string as_text(const Event& event) {
  std::string kind(to_string(event.kind));
  kind.resize(std::max(kind.size(), std::string_view("reply").size()), ' ');
  std::string line = concat(time_of(event, "%T"), " ", kind, " ", event.from.env, event.from.path, " -> ", event.to.env,
                            event.to.path);
  if (!event.type.empty()) line += concat(" ", event.type);
  if (event.id != 0) line += concat(event.kind == wire::Kind::dead_letter ? " x" : " #", event.id);
  if (event.latency_us) line += concat(" ", *event.latency_us, "us");
  if (!event.body.empty()) line += concat(" ", event.body.size(), "B ", shortened(to_json(event.body)));
  return printable(line);
}

}  // namespace askbus::cli
