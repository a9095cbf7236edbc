#include "wire/headers.hpp"

#include <askbus/detail/writer.hpp>
#include <askbus/error.hpp>

#include "text.hpp"

namespace askbus::wire {

std::string encode_headers(const std::vector<NamedValue>& headers) {
  if (headers.empty()) return {};
  detail::Buffer bytes;
  detail::Writer out(bytes);
  out.map(headers.size());
  for (const auto& [name, value] : headers) {
    out.text(name);
    out.text(value);
  }
  return std::string(bytes.view());
}

void check_headers(std::string_view encoded) {
  std::size_t count = 0;
  std::size_t size = 0;
  for_each_header(encoded, [&](const NamedValue& header) {
    if (++count > max_headers)
      throw Error(ErrorCode::bad_message, concat("a message has at most ", max_headers, " headers"));
    if (header.name.size() > max_header_name_length)
      throw Error(ErrorCode::bad_message, concat("a header's name is at most ", max_header_name_length, " bytes"));
    size += header.name.size() + header.value.size();
  });
  if (size > max_headers_size)
    throw Error(ErrorCode::bad_message,
                concat("a message's headers are at most ", format_size(max_headers_size), " together"));
}

}  // namespace askbus::wire
