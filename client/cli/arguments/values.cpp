#include "arguments/values.hpp"

#include <charconv>
#include <map>

#include "commands.hpp"
#include "console.hpp"

namespace askbus::cli {

Duration parse_time(const std::string& text) {
  const std::map<std::string_view, double> units{{"us", 1e-6}, {"ms", 0.001}, {"s", 1},
                                                 {"", 1},      {"m", 60},     {"h", 3600}};
  double number = 0;
  const auto unit = units.find(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  if (unit == units.end() || !(number > 0))
    throw UsageError("malformed time \"" + text + "\": write more than 0, as in 250ms, 5s, 2m or 1h");
  return saturate(std::chrono::duration<double>(number * unit->second));
}

std::uint64_t parse_count(const std::string& text) {
  std::uint64_t count = 0;
  if (*std::from_chars(text.data(), text.data() + text.size(), count).ptr != '\0' || count == 0)
    throw UsageError("malformed count \"" + text + "\": write a whole number from 1 up");
  return count;
}

std::uint64_t parse_size(const std::string& text) {
  const std::map<std::string_view, unsigned> shifts{{"", 0}, {"KiB", 10}, {"MiB", 20}, {"GiB", 30}, {"TiB", 40}};
  std::uint64_t number = 0;
  const auto [rest, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = shifts.find(rest);
  if (problem != std::errc() || unit == shifts.end() || number > UINT64_MAX >> unit->second)
    throw UsageError("malformed size \"" + text + "\": write a whole number, as in 4096, 500MiB or 2GiB");
  return number << unit->second;
}

std::string checked_address(const std::string& text) { return HostPort::parse(text).to_string(); }

Uri parse_target(const std::string& text) {
  const bool bare = text.find("://") == std::string::npos;
  const bool direct = text.find('@') != std::string::npos;
  if (bare && !direct && text.find(':') != std::string::npos) {
    throw UsageError("\"" + text + "\" looks like an address. Write ENV@HOST:PORT for an env, or --broker HOST:PORT");
  }
  const std::string whole = bare ? (direct ? "askbus.tcp://" : "askbus://") + text : text;
  const std::size_t slash = whole.find('/', whole.find("://") + 3);
  const bool has_path = slash < whole.size() - 1;
  if (has_path || whole.starts_with("cluster://")) return Uri::parse(whole);
  Uri uri = Uri::parse(whole.substr(0, slash) + "/user");
  uri.path.clear();
  return uri;
}

Uri parse_env(const std::string& text) {
  Uri uri = parse_target(text);
  if (!uri.path.empty()) throw UsageError("\"" + text + "\" is not an env. Write ENV, or ENV@HOST:PORT");
  return uri;
}

bool parse_colour(const std::string& text) {
  if (text == "always" || text == "never") return text == "always";
  if (text != "auto") throw UsageError("--color is auto, always or never, not \"" + text + "\"");
  const char* const forbidden = std::getenv("NO_COLOR");
  return screen() && (forbidden == nullptr || *forbidden == '\0');
}

}  // namespace askbus::cli
