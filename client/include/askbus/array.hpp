#pragma once

#include <askbus/detail/types.hpp>
#include <askbus/error.hpp>

#include <bit>
#include <initializer_list>
#include <span>
#include <vector>

namespace askbus {

namespace detail {

/// NumPy's name for T.
template <class T>
inline constexpr std::array<char, 3> dtype_of{
    sizeof(T) == 1 ? '|' : '<', std::is_floating_point_v<T> ? 'f' : (std::is_signed_v<T> ? 'i' : 'u'), '0' + sizeof(T)};

/// The product of `shape`. Throws invalid_argument if that overflows, or if it is not `expected`.
std::size_t count_elements(std::span<const std::size_t> shape, std::optional<std::size_t> expected = {});

/// Throws invalid_argument unless `indexes` lie within `shape`.
std::size_t offset_of(std::span<const std::size_t> shape, std::initializer_list<std::size_t> indexes);

struct PackedArray {
  std::string_view dtype;
  std::vector<std::size_t> shape;
  std::string_view data;
};

void write_array(Encoder& encoder, const PackedArray& array);

/// Throws bad_message unless it has that `dtype`, and as many bytes as its shape needs.
PackedArray read_array(Decoder& decoder, std::string_view dtype);

}  // namespace detail

/// Numbers with a shape, in row-major order. On the wire they are copied whole, and not one by one.
template <class T>
class Array {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8 && !std::same_as<T, bool> && !std::same_as<T, char>,
                "askbus: an Array holds integers, floats or doubles. For bytes, use std::uint8_t");
  static_assert(std::endian::native == std::endian::little, "askbus: Array needs a little-endian machine");

 public:
  using value_type = T;
  using Shape = std::vector<std::size_t>;

  /// With one dimension.
  Array() = default;
  Array(std::vector<T> values) : shape_{values.size()}, values_(std::move(values)) {}
  Array(std::initializer_list<T> values) : Array(std::vector<T>(values)) {}

  /// Throws invalid_argument unless the shape has that many values.
  Array(Shape shape, std::vector<T> values) : shape_(std::move(shape)), values_(std::move(values)) {
    detail::count_elements(shape_, values_.size());
  }

  static Array zeros(const Shape& shape) { return Array(shape, std::vector<T>(detail::count_elements(shape))); }

  [[nodiscard]] Shape shape() const { return shape_.empty() && values_.empty() ? Shape{0} : shape_; }
  [[nodiscard]] std::size_t size() const { return values_.size(); }
  [[nodiscard]] bool empty() const { return values_.empty(); }

  [[nodiscard]] T* data() { return values_.data(); }
  [[nodiscard]] const T* data() const { return values_.data(); }
  [[nodiscard]] T* begin() { return data(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] T* end() { return data() + size(); }
  [[nodiscard]] const T* end() const { return data() + size(); }

  T& operator[](std::size_t index) { return values_[index]; }
  const T& operator[](std::size_t index) const { return values_[index]; }

  /// With an index for each dimension. Throws invalid_argument.
  T& at(std::integral auto... indexes) {
    return values_[detail::offset_of(shape(), {static_cast<std::size_t>(indexes)...})];
  }
  [[nodiscard]] const T& at(std::integral auto... indexes) const {
    return values_[detail::offset_of(shape(), {static_cast<std::size_t>(indexes)...})];
  }

  /// Gives up its values without a copy.
  std::vector<T> release() && { return std::exchange(*this, Array()).values_; }

  bool operator==(const Array& other) const { return shape() == other.shape() && values_ == other.values_; }

 private:
  Shape shape_;
  std::vector<T> values_;
};

template <class T>
struct detail::Codec<Array<T>> {
  static constexpr std::string_view dtype{dtype_of<T>.data(), dtype_of<T>.size()};

  static constexpr Shape shape() { return {.name = "array", .of = dtype.substr(1)}; }
  static std::size_t heap_size(const Array<T>& array) { return array.size() * sizeof(T); }

  static void write(Encoder& encoder, const Array<T>& array) {
    write_array(encoder, {dtype, array.shape(), {reinterpret_cast<const char*>(array.data()), heap_size(array)}});
  }

  /// A plain list of numbers will do too, as JSON has nothing else.
  static void read(Decoder& decoder, Array<T>& array) {
    std::vector<T> values;
    if (Reader(decoder.in()).next().kind == Item::Kind::array) {
      decoder.read_part(Decoder::Place(&values));
      array = Array<T>(std::move(values));
      return;
    }
    PackedArray packed = read_array(decoder, dtype);
    values.reserve(packed.data.size() / sizeof(T));
    // In steps, so that what resize() sets to zero is still in the cache when it is overwritten.
    for (std::string_view rest = packed.data; !rest.empty();) {
      const std::size_t count = std::min(rest.size(), 16 * kib) / sizeof(T);
      values.resize(values.size() + count);
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&values[values.size() - count]), count * sizeof(T)));
    }
    array = Array<T>(std::move(packed.shape), std::move(values));
  }
};

}  // namespace askbus
