#pragma once

#include <askbus/detail/mail.hpp>
#include <askbus/detail/reader.hpp>
#include <askbus/detail/shapes.hpp>

#include <msgpack.hpp>

#include <algorithm>
#include <limits>
#include <span>

namespace askbus {
class RpcEndpointRef;
}

namespace askbus::detail {

class Runtime;

// NOLINTBEGIN(misc-no-recursion): a type may contain itself, and Level bounds the depth.

/// Reads one body. Memory grows with the elements that are really there, never with a count that the body claims.
class Decoder {
 public:
  /// Refs in the body are bound to `runtime`'s env; with none, a ref is an error.
  // NOLINTNEXTLINE(*-member-init): `trail_` is filled as it is used
  Decoder(std::string_view body, Runtime* runtime, const Streams* streams = nullptr)
      : in_(body.empty() ? std::string_view("\x80") : body), runtime_(runtime), streams_(streams) {}

  /// A value of any type, to be read into. What is done through these is compiled once, and not for each message type.
  struct Place {
    template <class T>
    explicit Place(T* value)
        : value(value), read([](Decoder& decoder, void* into) { decoder.read(*static_cast<T*>(into)); }) {}

    void* value;
    void (*read)(Decoder&, void*);
  };

  /// Throws bad_message, naming the field.
  void read_body(Place place);

  // For a Codec.
  [[nodiscard]] Reader& in() { return in_; }
  void read_part(Place place) { place.read(*this, place.value); }
  std::shared_ptr<StreamHandle> read_stream();
  struct Timestamp {
    std::int64_t seconds;
    std::int64_t nanoseconds;
  };
  Timestamp read_timestamp();
  [[nodiscard]] Runtime& runtime() const;
  [[noreturn]] static void fail(const std::string& problem);

 private:
  struct Field {
    Place place;
    bool satisfied;  ///< It has been read, or is optional.
  };

  /// One container on the way to the value that is being read. It is left only on success, so that errors can tell the
  /// way.
  struct Level {
    const std::string_view* field;
    std::size_t index;
  };
  __extension__ using Int128 = __int128;

  void read(RpcEndpointRef& ref);
  void read(std::string& text) {
    const std::string_view bytes = in_.bytes();
    text.clear();
    text.append(bytes);  // Quicker than an assignment, which allows for overlap.
  }
  void read(bool& value) { value = in_.boolean(); }
  void read(char& value) { read_character(value); }
  void read(wchar_t& value) { read_character(value); }
  void read(float& value) { value = read_float(); }
  void read(std::monostate& /*nothing*/) { in_.expect(Item::Kind::nil); }

  template <class T>
  void read(T& value) {
    if constexpr (Borrowed<T>) {
      check_owned<T>();
    } else if constexpr (HasCodec<T>) {
      Codec<T>::read(*this, value);
    } else if constexpr (Record<T>) {
      read_record(value, std::make_index_sequence<field_count<T>>());
    } else if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(read_double());
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(read_integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(make<std::underlying_type_t<T>>());
    } else if constexpr (Nullable<T>) {
      read_nullable(value);
    } else if constexpr (Blob<T>) {
      const std::string_view bytes = in_.bytes();
      const auto* first = reinterpret_cast<const typename T::value_type*>(bytes.data());
      value.assign(first, first + bytes.size());
    } else if constexpr (Container<T>) {
      read_container(value);
    } else if constexpr (FixedArray<T>) {
      Level& level = enter_array(std::size(value));
      for (auto& element : value) read_element(level, element);
      leave();
    } else if constexpr (Tuple<T>) {
      [[maybe_unused]] Level& level = enter_array(std::tuple_size_v<T>);
      std::apply([&](auto&... parts) { (read_element(level, parts), ...); }, value);
      leave();
    } else if constexpr (is_a<T, std::variant>) {
      read_variant(value, std::make_index_sequence<std::variant_size_v<T>>());
    } else if constexpr (is_a<T, std::chrono::duration>) {
      value = T(make<typename T::rep>());
    } else if constexpr (SystemTime<T>) {
      value = T(read_time<typename T::duration>());
    } else if constexpr (is_a<T, std::chrono::time_point>) {
      value = T(make<typename T::duration>());
    } else {
      unpack_next()->convert(value);
    }
  }

  template <class T>
  T make() {
    T value{};
    read(value);
    return value;
  }

  /// These types are signed on x86 and unsigned on ARM, so either number for the same bits is taken.
  template <class T>
  void read_character(T& value) {
    value = static_cast<T>(read_integer(std::numeric_limits<std::make_signed_t<T>>::min(),
                                        std::numeric_limits<std::make_unsigned_t<T>>::max()));
  }

  template <class T>
  void read_element(Level& level, T& element) {
    read(element);
    ++level.index;
  }

  template <class T, std::size_t... Index>
  void read_record(T& record, std::index_sequence<Index...> /*fields*/) {
    check_record<T>();
    [[maybe_unused]] const auto members = fields_of(record);
    constexpr std::size_t count = sizeof...(Index);
    const std::size_t pairs = count == 0 && in_.skip_nil() ? 0 : in_.map();
    Level& level = enter();
    // They nearly always come as they were written, and then each key is compared with a constant.
    const bool are_in_order =
        pairs == count && (read_if_next(level, field_names<T>[Index], std::get<Index>(members)) && ...);
    if (!are_in_order) {
      std::array<Field, count> fields{field_at(std::get<Index>(members))...};
      read_other_fields(level, fields, field_names<T>.data(), pairs);
    }
    leave();
  }

  template <class T>
  [[gnu::always_inline]] bool read_if_next(Level& level, const std::string_view& name, T& member) {
    if (!in_.skip_key(name)) return false;
    level.field = &name;
    read_element(level, member);
    return true;
  }

  template <class T>
  static Field field_at(T& member) {
    return {Place(std::addressof(member)), is_a<T, std::optional>};
  }

  /// Of a map of so many pairs, whose first `level.index` have been read into the first fields.
  void read_other_fields(Level& level, std::span<Field> fields, const std::string_view* names, std::size_t pairs);

  template <class T>
  void read_nullable(T& value) {
    using Element = std::remove_cvref_t<decltype(*value)>;
    if (in_.skip_nil()) {
      value.reset();
    } else if constexpr (is_a<T, std::optional>) {
      read(value.emplace());
    } else {
      value = std::make_unique<Element>(make<Element>());
    }
  }

  template <class T>
  void read_container(T& elements) {
    const std::size_t count = Map<T> ? in_.map() : in_.array();
    elements.clear();
    if constexpr (requires { elements.reserve(count); }) elements.reserve(std::min<std::size_t>(count, 64));
    Level& level = enter();
    if constexpr (Reals<T>) {
      elements.resize(std::min(count, in_.rest().size() / (1 + sizeof(typename T::value_type))));
      elements.resize(level.index = in_.reals(elements.data(), elements.size()));
    }
    for (; level.index < count; ++level.index) {
      if constexpr (Map<T>) {
        auto key = make<typename T::key_type>();
        elements.emplace_hint(elements.end(), std::move(key), make<typename T::mapped_type>());
      } else if constexpr (requires { elements.before_begin(); }) {
        elements.push_front(make<typename T::value_type>());
      } else if constexpr (is_a<T, std::vector> && std::is_class_v<typename T::value_type>) {
        read(elements.emplace_back());
      } else {
        elements.insert(elements.end(), make<typename T::value_type>());
      }
    }
    if constexpr (requires { elements.before_begin(); }) elements.reverse();
    leave();
  }

  template <class T, std::size_t... Index>
  void read_variant(T& value, std::index_sequence<Index...> /*alternatives*/) {
    enter_array(2).field = &no_field;
    const std::uint64_t chosen = read_integer(0, sizeof...(Index) - 1);
    ((chosen == Index ? read(value.template emplace<Index>()) : void()), ...);
    leave();
  }

  template <class Time>
  Time read_time() {
    using Rep = typename Time::rep;
    using Period = typename Time::period;
    using Wide = std::conditional_t<std::is_integral_v<Rep>, Int128, long double>;
    const Timestamp time = read_timestamp();
    const Wide nanoseconds = Wide{time.seconds} * std::nano::den + time.nanoseconds;
    const Wide ticks = nanoseconds * Period::den / (Wide{Period::num} * std::nano::den);
    if (ticks < Time::min().count() || ticks > Time::max().count()) fail("the time is out of range");
    return Time(static_cast<Rep>(ticks));
  }

  Level& enter() {
    if (depth_ == max_nesting) too_deep();
    return trail_[depth_++] = {.field = nullptr, .index = 0};
  }
  Level& enter_array(std::size_t count);
  void leave() { --depth_; }
  std::string_view skip() { return in_.skip(max_nesting - depth_); }

  std::uint64_t read_integer(std::int64_t least, std::uint64_t most);
  float read_float();
  double read_double();
  msgpack::object_handle unpack_next();

  [[noreturn]] static void too_deep();
  [[noreturn]] void fail_at_field(const std::exception& problem) const;

  static constexpr std::string_view no_field{};

  Reader in_;
  Runtime* runtime_;
  const Streams* streams_;
  std::size_t depth_ = 0;
  std::array<Level, max_nesting> trail_;
};

// NOLINTEND(misc-no-recursion)

}  // namespace askbus::detail
