// The parts of Array that do not depend on its type of number.
#include <askbus/array.hpp>

#include "text.hpp"

namespace askbus::detail {
namespace {

constexpr std::size_t most_dimensions = 32;

std::string in_words(std::span<const std::size_t> shape) {
  std::string text;
  for (const std::size_t extent : shape) text += concat(text.empty() ? "" : ", ", extent);
  return concat("(", text, ")");
}

}  // namespace

std::size_t count_elements(std::span<const std::size_t> shape, std::optional<std::size_t> expected) {
  if (shape.size() > most_dimensions)
    throw Error(ErrorCode::invalid_argument, concat("an Array has at most ", most_dimensions, " dimensions"));
  std::size_t count = 1;
  for (const std::size_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count))
      throw Error(ErrorCode::invalid_argument, concat("the shape ", in_words(shape), " is too large"));
  }
  if (count == expected.value_or(count)) return count;
  throw Error(ErrorCode::invalid_argument,
              concat("the shape ", in_words(shape), " needs ", count, " values, and there are ", *expected));
}

std::size_t offset_of(std::span<const std::size_t> shape, std::initializer_list<std::size_t> indexes) {
  if (!std::ranges::equal(indexes, shape, std::less()))
    throw Error(ErrorCode::invalid_argument, concat(in_words(indexes), " is not within the shape ", in_words(shape)));
  std::size_t offset = 0;
  for (std::size_t dimension = 0; dimension < shape.size(); ++dimension)
    offset = (offset * shape[dimension]) + std::data(indexes)[dimension];
  return offset;
}

void write_array(Encoder& encoder, const PackedArray& array) {
  Writer& out = encoder.out();
  out.map(3);
  out.text("dtype");
  out.text(array.dtype);
  out.text("shape");
  encoder.write(array.shape);
  out.text("data");
  out.binary(array.data);
}

PackedArray read_array(Decoder& decoder, std::string_view dtype) {
  PackedArray array;
  Reader& in = decoder.in();
  for (std::size_t left = in.map(); left > 0; --left) {
    const std::string_view key = in.bytes();
    if (key == "dtype") {
      array.dtype = in.bytes();
    } else if (key == "shape") {
      decoder.read_part(Decoder::Place(&array.shape));
    } else if (key == "data") {
      array.data = in.bytes();
    } else {
      in.skip();
    }
  }
  if (array.dtype != dtype)
    Decoder::fail(concat("expected an Array of ", dtype, ", found ", quote(array.dtype.substr(0, 16))));
  const auto width = static_cast<std::size_t>(dtype.back() - '0');
  if (array.data.size() % width != 0) Decoder::fail("its data ends within a number");
  count_elements(array.shape, array.data.size() / width);
  return array;
}

}  // namespace askbus::detail
