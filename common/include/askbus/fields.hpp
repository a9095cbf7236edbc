// The macros that put a struct on the wire.
#pragma once

#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace askbus {

/// The reply of a message that cannot be asked.
struct NoReply {};

namespace detail {

/// What the macros below say of a type from outside it.
template <class T>
struct Adapted {};

/// Stands for the initialiser of one member of `Whole`, and not of a base. It is never evaluated.
template <class Whole, std::size_t>
struct AnyField {
  template <class Part>
    requires(!std::is_base_of_v<Part, Whole>)
  operator Part() const {
    __builtin_unreachable();
  }
};

/// In parentheses, unlike in braces, an array takes one initialiser.
template <class T, std::size_t... Index>
constexpr bool takes_initialisers(std::index_sequence<Index...> /*count*/) {
  return std::is_aggregate_v<T> && requires { T(AnyField<T, Index>()...); };
}

/// Whether T is certain to have more members than are in the tuple `Listed`.
template <class T, class Listed>
inline constexpr bool has_unlisted_member =
    takes_initialisers<std::remove_cvref_t<T>>(std::make_index_sequence<std::tuple_size_v<Listed> + 1>());

}  // namespace detail
}  // namespace askbus

/// Inside a struct: gives it a type name and lists its members, so that it can be a message between envs.
///
///     struct Greet { std::string name; ASKBUS_MESSAGE("hello.Greet", name); };
#define ASKBUS_MESSAGE(type_name, ...)                                       \
  static constexpr std::string_view askbus_type_name() { return type_name; } \
  ASKBUS_FIELDS(__VA_ARGS__)

// clang-format off
/// Inside a struct: lists its members, so that it can be a field or a reply.
#define ASKBUS_FIELDS(...)                                                                 \
  static constexpr std::string_view askbus_field_names() { return "" #__VA_ARGS__; }       \
  [[nodiscard]] auto askbus_fields() { return std::tie(__VA_ARGS__); }                     \
  [[nodiscard]] auto askbus_fields() const { return std::tie(__VA_ARGS__); }               \
  void askbus_list_every_member_in_the_macro() const {                                     \
    static_assert(!::askbus::detail::has_unlisted_member<decltype(*this), decltype(askbus_fields())>, \
                  "askbus: list every member in ASKBUS_MESSAGE or ASKBUS_FIELDS");         \
    _Pragma("GCC diagnostic push")                                                         \
    _Pragma("GCC diagnostic ignored \"-Wshadow\"")                                         \
    __VA_OPT__([[maybe_unused]] const auto& [__VA_ARGS__] = *this;)                        \
    _Pragma("GCC diagnostic pop")                                                          \
    static_assert(__VA_OPT__(true ||) std::is_empty_v<std::remove_cvref_t<decltype(*this)>>, \
                  "askbus: list every member in ASKBUS_MESSAGE or ASKBUS_FIELDS");         \
  }                                                                                        \
  static_assert(true)

/// Outside any namespace, for a struct that you cannot edit: as ASKBUS_FIELDS.
///
///     ASKBUS_ADAPT(vendor::Point, x, y);
#define ASKBUS_ADAPT(Type, ...)                                                            \
  template <>                                                                              \
  struct askbus::detail::Adapted<Type> {                                                   \
    ASKBUS_DETAIL_ADAPT_FIELDS(Type, __VA_ARGS__)                                          \
  }

/// The same as ASKBUS_MESSAGE. With `void` as its reply it may be sent, asked, or both.
///
///     ASKBUS_ADAPT_MESSAGE(vendor::Quote, "md.Quote", void, bid, ask);
#define ASKBUS_ADAPT_MESSAGE(Type, type_name, ItsReply, ...)                               \
  template <>                                                                              \
  struct askbus::detail::Adapted<Type> {                                                   \
    using AskbusReply = std::type_identity_t<ItsReply>;                                    \
    static constexpr std::string_view askbus_type_name() { return type_name; }             \
    ASKBUS_DETAIL_ADAPT_FIELDS(Type, __VA_ARGS__)                                          \
  }

#define ASKBUS_DETAIL_ADAPT_FIELDS(Type, ...)                                              \
  static constexpr std::string_view askbus_field_names() { return "" #__VA_ARGS__; }       \
  template <class Value>                                                                   \
  static auto askbus_fields_of([[maybe_unused]] Value& askbus_value) {                     \
    auto askbus_tied = std::tie(__VA_OPT__(ASKBUS_DETAIL_RESCAN(ASKBUS_DETAIL_MEMBERS(__VA_ARGS__)))); \
    static_assert(!has_unlisted_member<Value, decltype(askbus_tied)>,                      \
                  "askbus: list every member in ASKBUS_ADAPT or ASKBUS_ADAPT_MESSAGE");    \
    return askbus_tied;                                                                    \
  }

// Each scan of the list turns one more name into a member. These make enough scans for 256.
#define ASKBUS_DETAIL_MEMBERS(name, ...) \
  askbus_value.name __VA_OPT__(, ASKBUS_DETAIL_MEMBERS_AGAIN ASKBUS_DETAIL_PARENTHESES(__VA_ARGS__))
#define ASKBUS_DETAIL_MEMBERS_AGAIN() ASKBUS_DETAIL_MEMBERS
#define ASKBUS_DETAIL_PARENTHESES ()
#define ASKBUS_DETAIL_FOUR_TIMES(...) ASKBUS_DETAIL_SAME(ASKBUS_DETAIL_SAME(ASKBUS_DETAIL_SAME(ASKBUS_DETAIL_SAME(__VA_ARGS__))))
#define ASKBUS_DETAIL_16_TIMES(...) ASKBUS_DETAIL_FOUR_TIMES(ASKBUS_DETAIL_FOUR_TIMES(ASKBUS_DETAIL_FOUR_TIMES(ASKBUS_DETAIL_FOUR_TIMES(__VA_ARGS__))))
#define ASKBUS_DETAIL_64_TIMES(...) ASKBUS_DETAIL_16_TIMES(ASKBUS_DETAIL_16_TIMES(ASKBUS_DETAIL_16_TIMES(ASKBUS_DETAIL_16_TIMES(__VA_ARGS__))))
#define ASKBUS_DETAIL_RESCAN(...) ASKBUS_DETAIL_64_TIMES(ASKBUS_DETAIL_64_TIMES(ASKBUS_DETAIL_64_TIMES(ASKBUS_DETAIL_64_TIMES(__VA_ARGS__))))
#define ASKBUS_DETAIL_SAME(...) __VA_ARGS__
// clang-format on
