// The in-place Reader must take and refuse the same input as msgpack-c, and see the same values in it.
#include <askbus/detail/reader.hpp>

#include <msgpack/null_visitor.hpp>
#include <msgpack/unpack.hpp>

#include <bit>
#include <cmath>
#include <vector>

#include "fuzz.hpp"

namespace askbus::fuzz {
namespace {

using detail::Item;
using detail::Reader;
using Kind = Item::Kind;

/// What msgpack-c sees. A visitor, because its unpack() would allocate from the counts that the input claims.
struct Reference : msgpack::null_visitor {
  bool visit_nil() { return add({}); }
  bool visit_boolean(bool value) { return add({.kind = Kind::boolean, .number = value ? 1U : 0U}); }
  bool visit_positive_integer(std::uint64_t value) { return add({.kind = Kind::natural, .number = value}); }
  bool visit_negative_integer(std::int64_t value) {
    return add({.kind = value < 0 ? Kind::negative : Kind::natural, .number = static_cast<std::uint64_t>(value)});
  }
  bool visit_float32(float value) { return visit_float64(value); }
  bool visit_float64(double value) { return add({.kind = Kind::real, .real = value}); }
  bool visit_str(const char* data, std::uint32_t size) { return add({.kind = Kind::text, .bytes = {data, size}}); }
  bool visit_bin(const char* data, std::uint32_t size) { return add({.kind = Kind::binary, .bytes = {data, size}}); }
  bool visit_ext(const char* data, std::uint32_t size) {
    return add(
        {.kind = Kind::extension, .extension_type = static_cast<std::int8_t>(*data), .bytes = {data + 1, size - 1}});
  }
  bool start_array(std::uint32_t count) {
    return add({.kind = Kind::array, .number = count}) && ++depth <= max_nesting;
  }
  bool start_map(std::uint32_t count) { return add({.kind = Kind::map, .number = count}) && ++depth <= max_nesting; }
  bool end_array() { return --depth, true; }
  bool end_map() { return --depth, true; }

  bool add(const Item& item) { return items.push_back(item), true; }

  std::vector<Item> items;
  std::size_t depth = 0;
};

bool same(const Item& ours, const Item& theirs) {
  const bool same_real = std::bit_cast<std::uint64_t>(ours.real) == std::bit_cast<std::uint64_t>(theirs.real) ||
                         (std::isnan(ours.real) && std::isnan(theirs.real));
  return ours.kind == theirs.kind && ours.extension_type == theirs.extension_type && ours.number == theirs.number &&
         same_real && ours.bytes == theirs.bytes;
}

/// Reads an item of the kind of `expected` with the method for that kind, each of which has a short cut.
bool typed_read_agrees(Reader& in, const Item& expected) {
  switch (expected.kind) {
    case Kind::nil: return in.skip_nil();
    case Kind::boolean: return in.boolean() == (expected.number != 0);
    case Kind::natural: return in.natural() == expected.number;
    case Kind::text:
    case Kind::binary: return in.bytes() == expected.bytes;
    case Kind::array: return in.array() == expected.number;
    case Kind::map: return in.map() == expected.number;
    default: return !in.skip_nil() && same(in.expect(expected.kind), expected);
  }
}

/// Tries one of the methods that have a short cut, since an exception costs more than all the rest of a run.
bool typed_read_refuses_other_kinds(std::string_view input, Kind kind) {
  Reader in(input);
  switch (input.size() % 4) {
    case 0: return kind == Kind::natural || !unless_refused([&] { return in.natural(); });
    case 1: return kind == Kind::array || !unless_refused([&] { return in.array(); });
    case 2: return kind == Kind::map || !unless_refused([&] { return in.map(); });
    default: return kind == Kind::text || kind == Kind::binary || !unless_refused([&] { return in.bytes(); });
  }
}

}  // namespace

void try_input(std::string_view input) {
  Reference reference;
  std::size_t length = 0;
  const bool valid = msgpack::parse(input.data(), input.size(), length, reference);
  const std::optional<std::string_view> value = unless_refused([&] { return Reader(input).skip(); });
  require(value.has_value() == valid, "both take the same input");
  if (!valid) return;
  require(value->size() == length, "both see the value end in the same place");
  require(typed_read_refuses_other_kinds(input, reference.items.front().kind), "a typed read takes only its type");

  Reader general(*value);
  Reader typed(*value);
  for (const Item& item : reference.items) {
    require(same(general.next(), item), "both see the same item");
    require(typed_read_agrees(typed, item) && typed.rest() == general.rest(), "a typed read agrees with next()");
  }
}

}  // namespace askbus::fuzz
