// Any body becomes one line of JSON that is safe in a terminal and loses nothing, and any text is refused or becomes a
// body.
#include <askbus/detail/reader.hpp>

#include <bit>
#include <cmath>

#include "choices.hpp"
#include "fuzz.hpp"
#include "json/json.hpp"

namespace askbus::fuzz {
namespace {

/// Whatever widths they were written in.
bool same_values(std::string_view first, std::string_view second) {
  const auto fields = [](const detail::Item& item) {
    const std::uint64_t real = std::isnan(item.real) ? 1 : std::bit_cast<std::uint64_t>(item.real);
    return std::tuple(item.kind, item.extension_type, item.number, std::isnan(item.real), real, item.bytes);
  };
  detail::Reader one(first);
  detail::Reader other(second);
  while (!one.at_end() && !other.at_end()) {
    if (fields(one.next()) != fields(other.next())) return false;
  }
  return one.at_end() && other.at_end();
}

void try_body(std::string_view body) {
  const std::string json = cli::to_json(body);
  require(printable(json) == json, "JSON is UTF-8 with no control character");
  if (unless_refused([&] { return detail::Reader(body).skip(); }) != body)
    return require(json.starts_with(R"({"$malformed":")"), "what is not one value is shown as malformed");
  require(same_values(cli::from_json(json), body), "a body comes back from JSON as it was");
}

void try_text(std::string_view text) {
  const std::string quoted = cli::text_to_json(text);
  require(printable(quoted) == quoted, "a string in JSON has no control character");
  require(detail::Reader(cli::from_json(quoted)).bytes() == text, "a string comes back from JSON as it was");

  const auto body = unless_refused([&] { return cli::from_json(text); });
  if (!body) return;
  require(detail::Reader(*body).skip() == *body, "JSON gives one value, within the limit on nesting");
  try_body(*body);
}

// NOLINTNEXTLINE(misc-no-recursion): each level uses up some of the input
std::string make_json(Choices& choose) {
  constexpr std::array keys{"a", "b", "$binary", "$text", "$float", "$ext", "$map", "$malformed", "\\u0000"};
  constexpr std::array words{"null", "true", "false", R"("nan")", R"("-inf")", R"("00ff")"};
  const std::size_t form = choose.below(6);
  if (form == 0) return choose.one_of(words);
  if (form == 1) return choose.phrase({"1", "9", "0", "-", ".", "e", "18446744073709551615", "9223372036854775808"});
  if (form == 2) return '"' + choose.phrase({"a", "0f", "é", "\\n", "\\u009b", "\\ud834", "\\udd1e", "\\\""}) + '"';
  if (form == 3) {
    const std::size_t depth = choose.below(max_nesting + 2);
    return std::string(depth, '[') + make_json(choose) + std::string(depth, ']');
  }
  std::string elements;
  for (std::size_t left = choose.below(4); left > 0; --left) {
    if (form == 4) elements.append("\"").append(choose.one_of(keys)).append("\":");
    elements.append(make_json(choose)).append(left > 1 ? "," : "");
  }
  return form == 4 ? "{" + elements + "}" : "[" + elements + "]";
}

}  // namespace

void try_input(std::string_view input) {
  Choices choose(input);
  switch (choose.below(3)) {
    case 0: return try_body(choose.rest());
    case 1: return try_text(choose.rest());
    default: return try_text(make_json(choose));
  }
}

}  // namespace askbus::fuzz
