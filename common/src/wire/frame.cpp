#include "wire/frame.hpp"

#include "wire/fields.hpp"

namespace askbus::wire {
namespace {

template <std::size_t... Kinds>
Header blank_header(std::uint64_t kind, std::index_sequence<Kinds...> /*all*/) {
  Header header = Unknown{};
  ((kind == Kinds ? void(header.emplace<Kinds>()) : void()), ...);
  return header;
}

}  // namespace

Frame decode_frame(std::string_view bytes) {
  detail::Reader in(bytes);
  const std::size_t count = in.array();
  if (count == 0) throw Error(ErrorCode::bad_message, "it has no kind");
  Frame frame{.header = blank_header(in.natural(), std::make_index_sequence<std::variant_size_v<Header>>())};
  std::visit([&](auto& header) { read_struct(in, count - 1, header); }, frame.header);
  frame.payload = in.rest();
  return frame;
}

Buffer encode_frame(Header header, std::string_view payload, std::string_view rest) {
  Buffer frame;
  frame.reserve(payload.size() + rest.size() + 128);  // With the header, unless its names are long.
  detail::Writer out(frame);
  std::visit([&](auto& kind) { write_struct(out, kind, header.index()); }, header);
  frame.write(payload);
  frame.write(rest);
  return frame;
}

}  // namespace askbus::wire
