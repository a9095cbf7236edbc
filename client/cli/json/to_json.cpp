#include <askbus/detail/reader.hpp>
#include <askbus/error.hpp>

#include <charconv>
#include <cmath>
#include <vector>

#include "json/json.hpp"
#include "text.hpp"

namespace askbus::cli {
namespace {

using detail::Item;
using detail::Reader;

/// It stands in a JSON string as it is.
bool is_plain(char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; }

bool is_utf8(std::string_view text) {
  if (std::ranges::all_of(text, is_plain)) return true;
  while (const std::size_t length = utf8_length(text)) text.remove_prefix(length);
  return text.empty();
}

bool is_one_value(std::string_view body) {
  try {
    return Reader(body).skip().size() == body.size();
  } catch (const Error&) {
    return false;
  }
}

/// Whether an object would say the same as the map whose pairs `in` is at.
bool fits_an_object(Reader in, std::size_t pairs) {
  std::vector<std::string_view> keys;
  for (; pairs > 0; --pairs) {
    const Item key = in.next();
    if (key.kind != Item::Kind::text || !is_utf8(key.bytes)) return false;
    keys.push_back(key.bytes);
    if (pairs > 1) in.skip();
  }
  if (keys.size() == 1) return !is_tag(keys.front());
  std::ranges::sort(keys);
  return std::ranges::adjacent_find(keys) == keys.end();
}

// NOLINTBEGIN(misc-no-recursion): is_one_value() has bounded the depth.
class Printer {
 public:
  std::string take() { return std::move(out_); }

  void value(Reader& in) {
    const Item item = in.next();
    switch (item.kind) {
      case Item::Kind::nil: return put("null");
      case Item::Kind::boolean: return put(item.number != 0 ? "true" : "false");
      case Item::Kind::natural: return put(std::to_string(item.number));
      case Item::Kind::negative: return put(std::to_string(static_cast<std::int64_t>(item.number)));
      case Item::Kind::real: return real(item.real);
      case Item::Kind::text: return text(item.bytes);
      case Item::Kind::binary: return tagged_hex(tag::binary, item.bytes);
      case Item::Kind::array: return array(in, item.number);
      case Item::Kind::map: return fits_an_object(in, item.number) ? object(in, item.number) : pairs(in, item.number);
      case Item::Kind::extension:
        put("{\"", tag::extension, "\":[", std::to_string(item.extension_type), ",\"");
        hex(item.bytes);
        return put("\"]}");
    }
  }

  void text(std::string_view text) {
    if (std::ranges::all_of(text, is_plain)) return put('"', text, '"');
    if (!is_utf8(text)) return tagged_hex(tag::text, text);
    put('"');
    for (std::size_t length = 0; !text.empty(); text.remove_prefix(length)) {
      length = utf8_length(text);
      character(text.substr(0, length));
    }
    put('"');
  }

  void tagged_hex(std::string_view tag, std::string_view bytes) {
    put("{\"", tag, "\":\"");
    hex(bytes);
    put("\"}");
  }

 private:
  void put(const auto&... parts) { ((out_ += parts), ...); }

  void hex(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    for (const unsigned char byte : bytes) put(digits[byte / 16], digits[byte % 16]);
  }

  /// JSON allows DEL and the C1 controls as they are, but terminals obey them.
  void character(std::string_view bytes) {
    switch (bytes.front()) {
      case '"': return put("\\\"");
      case '\\': return put("\\\\");
      case '\n': return put("\\n");
      case '\r': return put("\\r");
      case '\t': return put("\\t");
      default: break;
    }
    const auto last = static_cast<unsigned char>(bytes.back());
    const bool control = last < 0x20 || last == 0x7f || (bytes.front() == '\xc2' && last < 0xa0);
    if (!control) return put(bytes);
    put("\\u00");
    hex(bytes.substr(bytes.size() - 1));
  }

  void real(double number) {
    if (std::isnan(number)) return put("{\"", tag::real, R"(":"nan"})");
    if (std::isinf(number)) return put("{\"", tag::real, number < 0 ? R"(":"-inf"})" : R"(":"inf"})");
    std::array<char, 32> digits{};
    const std::string_view shortest(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
    put(shortest, shortest.find_first_of(".e") == std::string_view::npos ? ".0" : "");
  }

  void array(Reader& in, std::size_t count) {
    put('[');
    for (std::size_t index = 0; index < count; ++index) {
      if (index > 0) put(',');
      value(in);
    }
    put(']');
  }

  void object(Reader& in, std::size_t count) {
    put('{');
    for (std::size_t index = 0; index < count; ++index) {
      if (index > 0) put(',');
      value(in);
      put(':');
      value(in);
    }
    put('}');
  }

  void pairs(Reader& in, std::size_t count) {
    put("{\"", tag::map, "\":[");
    for (std::size_t index = 0; index < count; ++index) {
      if (index > 0) put(',');
      array(in, 2);
    }
    put("]}");
  }

  std::string out_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::string to_json(std::string_view body) {
  Printer printer;
  Reader in(body);
  is_one_value(body) ? printer.value(in) : printer.tagged_hex(tag::malformed, body);
  return printer.take();
}

std::string text_to_json(std::string_view text) {
  Printer printer;
  printer.text(text);
  return printer.take();
}

}  // namespace askbus::cli
