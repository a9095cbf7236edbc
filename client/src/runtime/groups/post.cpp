#include "runtime/groups/post.hpp"

#include <array>

namespace askbus::detail {

Post::Post(const Payload& payload, const Postmark& postmark, std::size_t limit)
    : sender(postmark.sender != nullptr ? postmark.sender->shared_from_this() : nullptr),
      traceparent(postmark.traceparent),
      type_size_(payload.name.size()) {
  std::array<char, 512> storage;  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read
  Buffer encoded(storage, limit);
  if (payload.type != nullptr) encode(payload, encoded);
  const std::string_view body = payload.type != nullptr ? encoded.view() : payload.body;
  if (body.size() > limit) Buffer({}, limit).reserve(body.size());  // Which throws too_large.
  bytes_.reserve(type_size_ + body.size());
  bytes_.append(payload.name).append(body);
}

}  // namespace askbus::detail
