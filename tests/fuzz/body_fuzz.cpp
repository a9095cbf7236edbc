// Typed bodies: a value comes back from the wire as it was, and any bytes are refused with the field's name or give a
// value that does.
#include <askbus/detail/types.hpp>
#include <askbus/fields.hpp>

#include <map>
#include <set>

#include "choices.hpp"
#include "fuzz.hpp"
#include "pooling.hpp"

namespace askbus::fuzz {
namespace {

namespace chrono = std::chrono;

enum class Colour : std::int8_t { red, green };

// NOLINTBEGIN(misc-no-recursion): a tree is as deep as the codec lets it be.
struct Tree {
  std::optional<std::string> label;
  std::vector<Tree> twigs;
  ASKBUS_FIELDS(label, twigs);
  bool operator==(const Tree&) const = default;
};

struct Adapted {
  int number = 0;
  std::vector<std::string> words;
  MSGPACK_DEFINE(number, words)
  bool operator==(const Adapted&) const = default;
};

/// Every field may be missing, so that a body with only one of them gets to the end.
struct Rich {
  std::optional<std::tuple<bool, std::int8_t, std::uint16_t, std::int64_t, std::uint64_t>> whole;
  std::optional<std::pair<float, double>> real;
  std::optional<std::pair<char, wchar_t>> characters;
  std::optional<std::vector<std::uint8_t>> blob;
  std::optional<std::array<Colour, 2>> colours;
  std::optional<std::map<std::string, std::set<std::int32_t>>> table;
  std::optional<std::variant<std::monostate, std::string, chrono::milliseconds>> either;
  std::optional<chrono::sys_time<chrono::nanoseconds>> instant;
  std::optional<chrono::sys_days> day;
  std::optional<Adapted> adapted;
  std::optional<Tree> tree;
  ASKBUS_FIELDS(whole, real, characters, blob, colours, table, either, instant, day, adapted, tree);
  bool operator==(const Rich&) const = default;
};

Tree make_tree(Choices& choose, std::size_t levels) {
  Tree tree;
  if (choose.flag()) tree.label = choose.text();
  for (std::size_t left = levels > 1 ? choose.below(3) : 0; left > 0; --left)
    tree.twigs.push_back(make_tree(choose, levels - 1));
  return tree;
}
// NOLINTEND(misc-no-recursion)

template <class Number>
Number any(Choices& choose) {
  return static_cast<Number>(choose.number());
}

Rich make_rich(Choices& choose) {
  Rich rich;
  if (choose.flag()) {
    rich.whole = {choose.flag(), any<std::int8_t>(choose), any<std::uint16_t>(choose), any<std::int64_t>(choose),
                  choose.number()};
  }
  if (choose.flag()) rich.real = {any<float>(choose) / 3, any<double>(choose) / -7};
  if (choose.flag()) rich.characters = {any<char>(choose), any<wchar_t>(choose)};
  if (const std::string_view bytes = choose.text(); !bytes.empty()) rich.blob.emplace(bytes.begin(), bytes.end());
  if (choose.flag()) rich.colours = {any<Colour>(choose), any<Colour>(choose)};
  if (choose.flag()) rich.table.emplace();
  while (rich.table && choose.flag()) (*rich.table)[std::string(choose.text())].insert(any<std::int32_t>(choose));
  if (choose.flag()) rich.either = std::monostate();
  if (choose.flag()) rich.either = std::string(choose.text());
  if (choose.flag()) rich.either = chrono::milliseconds(any<std::int64_t>(choose));
  if (choose.flag()) rich.instant.emplace(chrono::nanoseconds(any<std::int64_t>(choose)));
  if (choose.flag()) rich.day.emplace(chrono::days(any<std::int32_t>(choose)));
  if (choose.flag()) rich.adapted = {any<int>(choose), {std::string(choose.text())}};
  if (choose.flag()) rich.tree = make_tree(choose, (max_nesting - 1) / 2);  // Each is a map and an array.
  return rich;
}

std::string encode(const Rich& rich) {
  detail::Buffer body;
  detail::Encoder(body, nullptr).write(rich);
  return std::string(body.view());
}

Rich decode(std::string_view body) { return detail::decoded<Rich>({.body = body}, nullptr); }

void try_bytes(std::string_view body) {
  std::string written;
  try {
    written = encode(decode(body));
  } catch (const Error& why) {
    const std::string_view text = why.what();
    return require(why.code() == ErrorCode::bad_message && (text.starts_with("field ") || text.starts_with("the body")),
                   "a refusal says where the fault is");
  }
  require(body.empty() || detail::Reader(body).skip() == body, "a body is one value, within the limit on nesting");
  require(encode(decode(written)) == written, "what was read can be written and read again");  // As bytes, for NaN.
}

void try_one_field(Choices& choose) {
  detail::Buffer body;
  detail::Writer out(body);
  out.map(1);
  out.text(choose.one_of(detail::field_names<Rich>));
  body.write(choose.rest());
  try_bytes(body.view());
}

void try_deep_tree(Choices& choose) {
  std::string body = "\x81\xa4tree";
  for (std::size_t left = choose.below(max_nesting); left > 0; --left) body += "\x81\xa5twigs\x91";
  try_bytes(body.append(choose.rest()));
}

void try_value_and_damage_it(Choices& choose) {
  const Rich rich = make_rich(choose);
  std::string body = encode(rich);
  require(decode(body) == rich, "a value reads back unchanged");
  while (choose.more()) {
    const std::size_t place = choose.number() % (body.size() + 1);
    const std::size_t length = choose.below(4);
    body.replace(place, length, choose.text());
  }
  try_bytes(body);
}

/// A long double holds every 64-bit integer, so it can tell whether one was rounded.
template <class Real, class Integer>
void try_integer_as_real(Integer integer) {
  detail::Buffer body;
  detail::Encoder(body, nullptr).write(integer);
  const auto read = unless_refused([&] { return detail::decoded<Real>({.body = body.view()}, nullptr); });
  const auto nearest = static_cast<Real>(integer);
  const bool exact = static_cast<long double>(nearest) == static_cast<long double>(integer);
  require(exact ? read == nearest : !read, "a floating field takes just the integers that it holds exactly");
}

void try_integers_as_reals(Choices& choose) {
  const std::uint64_t bits = choose.number();
  const std::uint64_t shifted = bits << choose.below(64);
  const auto try_both = [](auto integer) {
    try_integer_as_real<float>(integer);
    try_integer_as_real<double>(integer);
  };
  choose.flag() ? try_both(shifted) : try_both(static_cast<std::int64_t>(shifted));
}

}  // namespace

void try_input(std::string_view input) {
  require(!pools_memory, "no pool hides a use after free from clang's AddressSanitizer");
  Choices choose(input);
  switch (choose.below(5)) {
    case 0: return try_bytes(choose.rest());
    case 1: return try_one_field(choose);
    case 2: return try_deep_tree(choose);
    case 3: return try_integers_as_reals(choose);
    default: return try_value_and_damage_it(choose);
  }
}

}  // namespace askbus::fuzz
