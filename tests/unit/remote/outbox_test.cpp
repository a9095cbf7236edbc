#include "remote/outbound/outbox.hpp"

#include <gmock/gmock.h>

#include "support/full.hpp"

namespace askbus::detail::outbox_test {
namespace {

/// Longer than any memory. Nothing reads it, since there is nowhere to copy it to.
std::string_view endless() { return {"", std::size_t{1} << 60U}; }  // NOLINT(bugprone-string-constructor)

TEST(Outbox, KeepsItsFramesWholeWhenItCannotAllocate) {
  if (test::sanitized) GTEST_SKIP() << "a sanitizer ends the process at such an allocation";
  const InFlight nothing;
  Outbox outbox(nothing);
  const auto append = [&](std::string_view path, std::string_view type, std::string_view body) {
    wire::Envelope envelope{.kind = wire::Kind::send, .route = {.target = path}, .type = type, .body = body};
    outbox.append(envelope, Importance::mail);
  };
  const std::string large(4 * kib, 'x');
  EXPECT_THROW(append("/a", "T", endless()), std::bad_alloc);
  EXPECT_TRUE(outbox.empty());
  append("/a", "T", "first");
  EXPECT_THROW(append("/b", endless(), ""), std::bad_alloc);
  EXPECT_THROW(append("/b", "T", endless()), std::bad_alloc);
  append("/b", "T", large);

  const std::size_t bytes = outbox.bytes();
  const std::optional<Batch> batch = outbox.take();
  ASSERT_TRUE(batch);
  std::vector<std::string> found;
  for (wire::EnvelopeReader each(batch->bytes.view()); each.next();)
    found.push_back(std::string(each->route.target) + " " + std::string(each->body));
  EXPECT_THAT(found, testing::ElementsAre("/a first", "/b " + large));
  EXPECT_EQ(bytes, batch->bytes.size());
  EXPECT_TRUE(outbox.empty());
}

}  // namespace
}  // namespace askbus::detail::outbox_test
