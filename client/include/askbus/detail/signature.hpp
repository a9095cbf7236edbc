// What a handler's message looks like on the wire, in words, for those who inspect an env.
#pragma once

#include <askbus/detail/types.hpp>

namespace askbus::detail {

struct Signature {
  std::span<const std::string_view> field_names;
  std::span<const Shape> field_shapes;
  Shape reply;
};

template <class T>
constexpr Shape shape_of() {
  if constexpr (HasCodec<T>) {
    return Codec<T>::shape();
  } else if constexpr (Nullable<T>) {
    const Shape shape = shape_of<std::remove_cvref_t<decltype(*std::declval<T>())>>();
    return {shape.name, true, shape.of};
  } else if constexpr (is_a<T, std::chrono::time_point>) {
    return {"time"};
  } else if constexpr (is_a<T, std::chrono::duration>) {
    return {"duration"};
  } else if constexpr (std::same_as<T, std::string>) {
    return {"string"};
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return {std::same_as<T, bool> ? "boolean" : (std::is_floating_point_v<T> ? "number" : "integer")};
  } else if constexpr (Record<T> || Map<T>) {
    return {Record<T> ? "struct" : "map"};
  } else if constexpr (Container<T> || FixedArray<T> || Tuple<T>) {
    return {Blob<T> ? "binary" : "array"};
  } else if constexpr (std::same_as<T, RpcEndpointRef>) {
    return {"ref"};
  } else {
    return {std::same_as<T, std::monostate> ? "nil" : (is_a<T, std::variant> ? "variant" : "any")};
  }
}

template <class Members>
inline constexpr std::array<Shape, 0> shapes_of{};
template <class... Members>
inline constexpr std::array<Shape, sizeof...(Members)> shapes_of<std::tuple<Members&...>>{shape_of<Members>()...};

template <class M>
constexpr Signature signature_of() {
  Signature signature;
  if constexpr (Portable<M>) signature.reply = shape_of<Stored<ReplyOf<M>>>();
  if constexpr (Named<M> && Record<M>) {
    signature.field_names = field_names<M>;
    signature.field_shapes = shapes_of<decltype(fields_of(std::declval<M&>()))>;
  }
  return signature;
}

}  // namespace askbus::detail
