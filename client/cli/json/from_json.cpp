#include <askbus/detail/reader.hpp>
#include <askbus/detail/writer.hpp>
#include <askbus/error.hpp>

#include <nlohmann/json.hpp>

#include <charconv>
#include <limits>
#include <vector>

#include "json/json.hpp"
#include "text.hpp"

namespace askbus::cli {
namespace {

using detail::Buffer;
using detail::Item;
using detail::Reader;
using detail::Writer;

/// A `$map` spends three levels of JSON on one of msgpack, and an `$ext` two on none.
constexpr std::size_t max_json_nesting = 3 * max_nesting + 2;

[[noreturn]] void refuse(const auto&... why) { throw Error(ErrorCode::bad_message, concat(why...)); }

std::string read_hex(Reader& in) {
  std::string_view digits = in.expect(Item::Kind::text).bytes;
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    const std::string_view pair = digits.substr(0, 2);
    unsigned char byte = 0;
    if (std::from_chars(pair.begin(), pair.end(), byte, 16).ptr - pair.begin() != 2)
      refuse("expected pairs of hex digits, found ", quote(pair));
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

double read_special_real(Reader& in) {
  const std::string_view name = in.expect(Item::Kind::text).bytes;
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "-inf") return -std::numeric_limits<double>::infinity();
  refuse(R"(expected "nan", "inf" or "-inf")");
}

void write_extension(Reader& in, Buffer& out) {
  if (in.array() != 2) refuse("expected [type, hex]");
  const Item type = in.next();
  const auto number = static_cast<std::int64_t>(type.number);
  if (type.kind == Item::Kind::negative ? number < -128 : type.kind != Item::Kind::natural || type.number > 127)
    refuse("expected a type from -128 to 127");
  const std::string bytes = read_hex(in);
  Writer(out).packer().pack_ext(bytes.size(), static_cast<std::int8_t>(number));
  out.write(bytes);
}

void write_pairs(Reader& in, Buffer& out) {
  const std::size_t count = in.array();
  Writer(out).map(count);
  for (std::size_t index = 0; index < count; ++index) {
    if (in.array() != 2) refuse("expected [key, value]");
    out.write(in.skip());
    out.write(in.skip());
  }
}

/// Writes what the object `{key: value}` stands for.
void write_tagged(std::string_view key, Reader value, Buffer& out) try {
  if (key == tag::binary) return Writer(out).binary(read_hex(value));
  if (key == tag::text) return Writer(out).text(read_hex(value));
  if (key == tag::real) return Writer(out).real(read_special_real(value));
  if (key == tag::extension) return write_extension(value, out);
  if (key == tag::map) return write_pairs(value, out);
  refuse("such a body can be shown, but not sent");
} catch (const Error& why) {
  refuse("in ", key, ": ", why.what());
}

/// Takes the parser's events. A container's count comes first in msgpack, so each is built apart until it closes.
class Packer final : public nlohmann::json::json_sax_t {
 public:
  [[nodiscard]] std::string_view body() const { return open_.front().elements.view(); }

  bool null() override { return Writer(next()).nil(), true; }
  bool boolean(bool value) override { return Writer(next()).boolean(value), true; }
  bool number_integer(std::int64_t value) override { return Writer(next()).integer(value), true; }
  bool number_unsigned(std::uint64_t value) override { return Writer(next()).natural(value), true; }
  bool string(std::string& value) override { return Writer(next()).text(value), true; }
  bool binary(binary_t& /*value*/) override { return false; }  // Text has none.
  bool key(std::string& name) override { return Writer(open_.back().elements).text(name), true; }
  bool start_object(std::size_t /*unknown*/) override { return open(); }
  bool start_array(std::size_t /*unknown*/) override { return open(); }

  bool number_float(double value, const std::string& spelling) override {
    if (spelling.find_first_of(".eE") == std::string::npos)
      refuse("the integer ", quote(spelling), " does not fit in 64 bits");
    return Writer(next()).real(value), true;
  }

  bool end_array() override {
    const Container array = close();
    Buffer& out = next();
    Writer(out).array(array.count);
    return out.write(array.elements.view()), true;
  }

  bool end_object() override {
    const Container object = close();
    Buffer& out = next();
    Reader in(object.elements.view());
    if (const std::string_view key = object.count == 1 ? in.bytes() : ""; is_tag(key))
      return write_tagged(key, in, out), true;
    Writer(out).map(object.count);
    return out.write(object.elements.view()), true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The parser's text starts with its own code and position, and may end with a token of any length.
    std::string_view cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find(' ') + 1);
    refuse("at byte ", position, ": ", printable(cause.substr(0, 200)));
  }

 private:
  struct Container {
    Buffer elements;
    std::size_t count = 0;
  };

  Buffer& next() {
    ++open_.back().count;
    return open_.back().elements;
  }

  bool open() {
    if (open_.size() > max_json_nesting) refuse("it is nested more than ", max_nesting, " deep");
    return open_.emplace_back(), true;
  }

  Container close() {
    Container closed = std::move(open_.back());
    open_.pop_back();
    return closed;
  }

  std::vector<Container> open_ = std::vector<Container>(1);
};

}  // namespace

std::string from_json(std::string_view json) try {
  // The parser would take a NUL for the end, and ignore the rest.
  if (json.find('\0') != std::string_view::npos) refuse("it holds a NUL byte. If it is UTF-16, save it as UTF-8");
  Packer packer;
  nlohmann::json::sax_parse(json, &packer);
  return std::string(Reader(packer.body()).skip());
} catch (const Error& why) {
  refuse("malformed JSON: ", why.what());
}

}  // namespace askbus::cli
