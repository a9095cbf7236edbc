#include "hidden_headers.hpp"

#include <askbus/detail/writer.hpp>

#include "wire/headers.hpp"

namespace askbus::cli {

detail::Buffer without_values(std::string_view headers) {
  detail::Buffer hidden;
  if (headers.empty()) return hidden;
  detail::Writer out(hidden);
  detail::Reader in(headers);
  const std::size_t count = in.map();
  out.map(count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::string_view name = in.bytes();
    const std::string_view value = in.skip();
    out.text(name);
    wire::is_trace_header(name) ? out.put(value) : out.nil();
  }
  return hidden;
}

}  // namespace askbus::cli
