// Which C++ types have which shape on the wire.
#pragma once

#include <askbus/fields.hpp>

#include <msgpack/object_fwd.hpp>

#include <array>
#include <chrono>
#include <concepts>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

namespace askbus::detail {

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
concept IsAdapted = !std::is_void_v<T> &&
                    (requires { Adapted<T>::askbus_field_names(); } || requires { Adapted<T>::askbus_type_name(); });

/// Where the macros have put what they say of T.
template <class T>
using Description = std::conditional_t<IsAdapted<T>, Adapted<T>, T>;

template <class T>
concept Record = requires { Description<T>::askbus_field_names(); };

/// A tuple of references to its fields.
template <class T>
auto fields_of(T& record) {
  if constexpr (IsAdapted<std::remove_const_t<T>>) {
    return Adapted<std::remove_const_t<T>>::askbus_fields_of(record);
  } else {
    return record.askbus_fields();
  }
}

/// What a value looks like on the wire, in words.
struct Shape {
  std::string_view name;
  bool nullable = false;
  std::string_view of = {};  ///< The shape of a stream's items, or an Array's numbers.
};

/// A type of the library's own that writes and reads itself has one, with `shape`, `write(Encoder&, const T&)`,
/// `read(Decoder&, T&)` and `heap_size(const T&)`.
template <class T>
struct Codec {};

template <class T>
concept HasCodec = requires { &Codec<T>::heap_size; };

template <class T>
concept Nullable = is_a<T, std::optional> || is_a<T, std::unique_ptr> || is_a<T, std::shared_ptr>;

/// It points at memory that it does not own, which would be gone by the time that it was read.
template <class T>
concept Borrowed = std::is_pointer_v<T> || is_a<T, std::reference_wrapper> || std::same_as<T, msgpack::object> ||
                   (std::ranges::view<T> && !Nullable<T>);

template <class T>
concept Blob = std::same_as<T, std::vector<std::uint8_t>> || std::same_as<T, std::vector<char>> ||
               std::same_as<T, std::vector<std::byte>>;

/// The last clause leaves document types, which contain themselves, to their own adaptors.
template <class T>
concept Container =
    std::ranges::range<T> && requires { typename T::allocator_type; } && !std::same_as<typename T::value_type, T>;

/// They are written and read in one loop.
template <class T>
concept Reals = std::is_same_v<T, std::vector<float>> || std::is_same_v<T, std::vector<double>>;

template <class T>
concept Map = Container<T> && requires { typename T::mapped_type; };

template <class T>
concept FixedArray = std::is_bounded_array_v<T> || (std::ranges::range<T> && requires { std::tuple_size<T>::value; });

template <class T>
concept Tuple = is_a<T, std::tuple> || is_a<T, std::pair>;

template <class T>
concept SystemTime = is_a<T, std::chrono::time_point> && std::same_as<typename T::clock, std::chrono::system_clock>;

template <class T>
constexpr void check_owned() {
  static_assert(!Borrowed<T>, "askbus: a view or raw pointer cannot be a field; use std::string or std::vector");
}

/// In a template, the macro's own check is compiled only if something names it.
template <Record T>
constexpr void check_record() {
  if constexpr (!IsAdapted<T>) {
    [[maybe_unused]] constexpr auto check = &T::askbus_list_every_member_in_the_macro;
    static_assert(std::same_as<decltype(check), void (T::* const)() const>,
                  "askbus: a struct cannot inherit ASKBUS_MESSAGE or ASKBUS_FIELDS. Make the base a field");
  }
  static_assert(std::is_default_constructible_v<T>,
                "askbus: a struct on the wire needs a default constructor, and cannot have a reference as a field");
}

template <Record T>
inline constexpr std::size_t field_count = std::tuple_size_v<decltype(fields_of(std::declval<T&>()))>;

template <Record T>
inline constexpr auto field_names = [] {
  std::array<std::string_view, field_count<T>> names{};
  std::string_view list = Description<T>::askbus_field_names();
  for (std::string_view& name : names) {
    while (list.front() == ',' || list.front() == ' ') list.remove_prefix(1);
    std::size_t length = 0;
    while (length < list.size() && list[length] != ',' && list[length] != ' ') ++length;
    name = list.substr(0, length);
    list.remove_prefix(length);
  }
  return names;
}();

}  // namespace askbus::detail
