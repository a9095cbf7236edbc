// Reaches the members of a plain struct, which has no macro to list them.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

namespace askbus::detail {

inline constexpr std::size_t most_members = 16;

/// Structured bindings cannot take apart a `Whole` that has such a part, and trying is a hard error.
template <class Part, class Whole>
concept Unbindable = std::is_union_v<Part> || std::is_base_of_v<Part, Whole>;

/// Stands for the initialiser of one member of `Whole`. It is never evaluated.
template <class Whole, std::size_t>
struct AnyMember {
  template <class Part>
  operator Part() const&& {
    __builtin_unreachable();
  }
  template <class Part>
  operator Part&() const& {
    __builtin_unreachable();
  }
  template <Unbindable<Whole> Part>
  operator Part() const&& = delete;
};

/// The most initialisers that T takes, if that is certain to be its number of members, and otherwise 0.
template <class T, std::size_t... Index>
constexpr std::size_t count_members(std::index_sequence<Index...> /*so_far*/ = {}) {
  constexpr std::size_t count = sizeof...(Index);
  if constexpr (count > most_members) {  // NOLINT(bugprone-branch-clone): merged, they would search for ever
    return 0;
  } else if constexpr (
      !requires { T{AnyMember<T, Index>()...}; } || requires { T{AnyMember<T, Index>()..., AnyMember<T, count>()}; }) {
    return count_members<T>(std::make_index_sequence<count + 1>());
  } else if constexpr (requires { T{AnyMember<T, Index>()..., {}}; }) {
    return 0;  // There is one more, which AnyMember cannot stand for.
  } else {
    // In braces an array takes an initialiser for each element, and so counts many times. In parentheses it fails.
    return count == 1 || requires { T(AnyMember<T, Index>()...); } ? count : 0;
  }
}

/// 0 for all but aggregates of at most `most_members`, with no base, union or C array.
template <class T>
constexpr std::size_t member_count() {
  if constexpr (std::is_aggregate_v<T> && std::is_class_v<T> && !requires { std::tuple_size<T>::value; }) {
    return count_members<T>();
  } else {
    return 0;
  }
}

// NOLINTBEGIN(misc-no-recursion): a type may contain itself, and the visitor bounds the depth.

/// Calls `visitor.add_members(whole, members...)`.
template <class T, class Visitor>
void visit_members(const T& whole, Visitor& visitor) {
  constexpr std::size_t count = member_count<T>();
#define ASKBUS_VISIT_MEMBERS(number, ...)    \
  if constexpr (count == (number)) {         \
    const auto& [__VA_ARGS__] = whole;       \
    visitor.add_members(whole, __VA_ARGS__); \
  }
  ASKBUS_VISIT_MEMBERS(1, a)
  ASKBUS_VISIT_MEMBERS(2, a, b)
  ASKBUS_VISIT_MEMBERS(3, a, b, c)
  ASKBUS_VISIT_MEMBERS(4, a, b, c, d)
  ASKBUS_VISIT_MEMBERS(5, a, b, c, d, e)
  ASKBUS_VISIT_MEMBERS(6, a, b, c, d, e, f)
  ASKBUS_VISIT_MEMBERS(7, a, b, c, d, e, f, g)
  ASKBUS_VISIT_MEMBERS(8, a, b, c, d, e, f, g, h)
  ASKBUS_VISIT_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  ASKBUS_VISIT_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  ASKBUS_VISIT_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  ASKBUS_VISIT_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  ASKBUS_VISIT_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  ASKBUS_VISIT_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  ASKBUS_VISIT_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  ASKBUS_VISIT_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef ASKBUS_VISIT_MEMBERS
}

// NOLINTEND(misc-no-recursion)

}  // namespace askbus::detail
