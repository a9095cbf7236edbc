// Structs with a fields() method, as positional msgpack arrays.
#pragma once

#include <askbus/detail/reader.hpp>
#include <askbus/detail/writer.hpp>
#include <askbus/error.hpp>

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <type_traits>

namespace askbus::wire {

template <class Field>
void write_field(detail::Writer& out, const Field& field) {
  if constexpr (std::is_same_v<Field, std::string_view>) {
    out.text(field);
  } else {
    out.natural(static_cast<std::uint64_t>(field));
  }
}

template <class Field>
void read_field(detail::Reader& in, Field& field) {
  if constexpr (std::is_same_v<Field, std::string_view>) {
    field = in.bytes();
  } else if constexpr (std::is_enum_v<Field>) {
    field = static_cast<Field>(std::min<std::uint64_t>(in.natural(), 255));  // Values from later versions stay unknown.
  } else {
    field = in.natural();
  }
}

template <class Fields>
void write_fields(detail::Writer& out, const Fields& fields) {
  std::apply([&](const auto&... field) { (write_field(out, field), ...); }, fields);
}

/// Reads `count` values: first the known fields, then any that a later version added.
template <class Fields>
void read_fields(detail::Reader& in, std::size_t count, const Fields& fields) {
  if (count < std::tuple_size_v<Fields>) throw Error(ErrorCode::bad_message, "it has too few fields");
  std::apply([&](auto&... field) { (read_field(in, field), ...); }, fields);
  for (count -= std::tuple_size_v<Fields>; count > 0; --count) in.skip();
}

/// As the body of an envelope.
template <class Struct>
detail::Buffer encode_body(Struct value) {
  detail::Buffer body;
  detail::Writer out(body);
  out.array(std::tuple_size_v<decltype(value.fields())>);
  write_fields(out, value.fields());
  return body;
}

/// Throws bad_message.
template <class Struct>
Struct decode_body(std::string_view body) {
  Struct value;
  detail::Reader in(body);
  read_fields(in, in.array(), value.fields());
  return value;
}

/// The numbers that follow a struct's fields() and that a writer may leave out, which makes them 0.
template <class Struct>
auto extras_of(Struct& value) {
  if constexpr (requires { value.extras(); }) {
    return value.extras();
  } else {
    return std::array<std::uint64_t*, 0>();
  }
}

/// Writes an array of `before`, the fields, and the extras up to the last that is not 0.
template <class Struct, class... Before>
void write_struct(detail::Writer& out, Struct& value, const Before&... before) {
  const auto extras = extras_of(value);
  std::span<std::uint64_t* const> used(extras);
  while (!used.empty() && *used.back() == 0) used = used.first(used.size() - 1);
  out.array(sizeof...(Before) + std::tuple_size_v<decltype(value.fields())> + used.size());
  write_fields(out, std::tuple_cat(std::tie(before...), value.fields()));
  for (const std::uint64_t* const extra : used) out.natural(*extra);
}

/// Reads `count` values. An extra that is not a number is skipped, like any field that is not known.
template <class Struct>
void read_struct(detail::Reader& in, std::size_t count, Struct& value) {
  const std::size_t required = std::min(count, std::tuple_size_v<decltype(value.fields())>);
  read_fields(in, required, value.fields());
  const auto extras = extras_of(value);
  for (std::size_t index = 0; index < count - required; ++index) {
    const detail::Item item = detail::Reader(in.skip()).next();
    if (index < extras.size() && item.kind == detail::Item::Kind::natural) *extras.at(index) = item.number;
  }
}

}  // namespace askbus::wire
