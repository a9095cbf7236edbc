#include "names.hpp"

#include <askbus/error.hpp>
#include <askbus/limits.hpp>

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>
#include <random>

#include "text.hpp"

namespace askbus {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

// Follows every way of matching at once, so it never backtracks: bit i means that i symbols of the pattern are used.
bool matches_by_states(std::string_view pattern, std::string_view name) {
  using States = std::bitset<max_name_length + 1>;
  std::array<States, 256> literal{};
  States any_one;
  States after_star;
  States after_any_one;
  std::size_t symbols = 0;
  for (const char symbol : pattern) {
    if (symbol == '*') {
      after_star.set(symbols);
    } else if (symbol == '?') {
      any_one.set(symbols++);
      after_any_one.set(symbols);
    } else {
      literal.at(static_cast<unsigned char>(symbol)).set(symbols++);
    }
  }
  States states = 1;
  for (const char byte : name) {
    const States& same = literal.at(static_cast<unsigned char>(byte));
    states = continues_character(byte) ? ((states & same) << 1U) | (states & (after_star | after_any_one))
                                       : ((states & (same | any_one)) << 1U) | (states & after_star);
  }
  return states.test(symbols);
}

}  // namespace

void check_name(std::string_view what, std::string_view name, std::string_view reserved) {
  const auto refuse = [&](const auto&... why) {
    throw Error(ErrorCode::invalid_argument, concat(quote(name), " is not a valid ", what, " name: ", why...));
  };
  if (name.empty()) refuse("it is empty");
  if (name == "." || name == "..") refuse("it has a meaning in paths");
  if (name.size() > max_name_length) refuse("it is longer than ", max_name_length, " bytes");
  if (const auto at = name.find_first_of(reserved); at != std::string_view::npos) {
    refuse("it contains ", quote(name.substr(at, 1)));
  }
  const auto is_plain = [](char each) { return each >= ' ' && each <= '~'; };
  if (!std::ranges::all_of(name, is_plain) && printable(name) != name)
    refuse("it contains a control character or invalid UTF-8");
}

void check_endpoint_name(std::string_view name) { check_name("endpoint", name, "/*?#"); }
void check_env_name(std::string_view name) { check_name("env", name, "/*?#@"); }

void check_cluster_name(std::string_view name) { check_name("cluster", name, "/*?#@"); }
void check_name_pattern(std::string_view pattern) { check_name("env, service or topic", pattern, "/#"); }

std::uint64_t new_incarnation() {
  std::random_device source;
  // 63 bits, so that languages with only signed integers can hold it.
  return std::uniform_int_distribution<std::uint64_t>(1, std::numeric_limits<std::int64_t>::max())(source);
}

bool matches(std::string_view pattern, std::string_view name) {
  if (pattern.size() > max_name_length) return false;
  const auto is_literal = [](char symbol) { return symbol != '*' && symbol != '?'; };
  // Most patterns are a star between two literals.
  for (; !pattern.empty() && is_literal(pattern.front()); pattern.remove_prefix(1), name.remove_prefix(1)) {
    if (!name.starts_with(pattern.front())) return false;
  }
  for (; !pattern.empty() && is_literal(pattern.back()); pattern.remove_suffix(1), name.remove_suffix(1)) {
    if (!name.ends_with(pattern.back())) return false;
  }
  return pattern.empty() ? name.empty() : pattern == "*" || matches_by_states(pattern, name);
}

std::string_view take_segment(std::string_view& path) {
  if (path.starts_with('/')) path.remove_prefix(1);
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

}  // namespace askbus
