// Structs with a fields() method, as positional msgpack arrays.
#pragma once

#include <askbus/detail/reader.hpp>
#include <askbus/detail/writer.hpp>
#include <askbus/error.hpp>

#include <algorithm>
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

}  // namespace askbus::wire
