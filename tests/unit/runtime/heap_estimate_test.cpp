// How many bytes a message counts for when it stays in its env.
#include <askbus/askbus.hpp>

#include <gmock/gmock.h>

#include <list>
#include <map>
#include <queue>

namespace askbus::test::heap_estimate_test {
namespace {

constexpr std::size_t big = 100'000;
const std::string text(big, '.');

template <class M>
std::size_t estimate(M& message) {
  return detail::size_of(detail::payload_of(message, detail::message_type<M>));
}

template <class M>
std::size_t estimate(M&& message) {
  return estimate(message);
}

auto about(std::size_t bytes) { return testing::AllOf(testing::Ge(bytes), testing::Le(bytes + 2 * kib)); }

template <class T>
struct Listed {
  T value;
  ASKBUS_MESSAGE("estimate.Listed", value);
};

template <class T>
struct Plain {
  int number = 0;
  T value;
};

template <class T>
Plain<T> plain(T value) {
  return {.value = std::move(value)};
}

TEST(HeapEstimate, AMessageOfFixedSizeCountsForThatAndIsNotRead) {
  using Fixed = Listed<std::array<char, big>>;
  EXPECT_EQ(estimate(Fixed{}), big);
  EXPECT_EQ(detail::message_type<Fixed>.heap_size, nullptr);
}

TEST(HeapEstimate, CoversTextAndRawMessages) {
  EXPECT_THAT(estimate(std::string(text)), about(big));
  EXPECT_THAT(estimate(RawMessage{"type", text}), about(big));
  EXPECT_THAT(estimate(plain(RawMessage{"type", text})), about(big));
}

TEST(HeapEstimate, CoversContainers) {
  EXPECT_THAT(estimate(Listed<std::vector<double>>{std::vector<double>(big)}), about(8 * big));
  EXPECT_THAT(estimate(plain(std::list<std::string>{"", text, text})), about(2 * big));
  EXPECT_THAT(estimate(plain(std::map<std::string, std::string>{{text, text}})), about(2 * big));
  EXPECT_THAT(estimate(plain(std::array{text, text})), about(2 * big));
  EXPECT_THAT(estimate(plain(std::queue<char>(std::deque<char>(big)))), about(big));
}

TEST(HeapEstimate, CoversNestedStructsOptionalsVariantsTuplesAndPointers) {
  EXPECT_THAT(estimate(plain(Listed<Listed<std::string>>{{text}})), about(big));
  EXPECT_THAT(estimate(plain(plain(std::optional(text)))), about(big));
  EXPECT_THAT(estimate(plain(std::variant<int, std::string>(text))), about(big));
  EXPECT_THAT(estimate(plain(std::tuple(1, text))), about(big));
  EXPECT_THAT(estimate(plain(std::make_unique<std::string>(text))), about(big));
  EXPECT_THAT(estimate(plain(std::make_shared<std::string>(text))), about(big));
  EXPECT_THAT(estimate(plain(std::unique_ptr<std::string>())), about(0));
}

TEST(HeapEstimate, WhatIsSharedCountsInPartAndIsNotReadIfOthersMayWriteIt) {
  const auto shared = std::make_shared<std::string>(text);
  EXPECT_THAT(estimate(Listed<std::shared_ptr<std::string>>{shared}), about(big / 2));
  EXPECT_THAT(estimate(plain(std::shared_ptr<const std::string>(shared))), about(big / 2));
  EXPECT_THAT(estimate(plain(shared)), about(0));
}

struct Node {
  std::string text;
  std::vector<std::shared_ptr<const Node>> next;
};

TEST(HeapEstimate, ACycleOfPointersEndsIt) {
  const auto node = std::make_shared<Node>(Node{.text = text, .next = {}});
  node->next = {node, node};
  EXPECT_THAT(estimate(plain(std::shared_ptr<const Node>(node))), about(big / 4));
  node->next.clear();
}

TEST(HeapEstimate, WhatAReferenceMemberRefersToIsNotCounted) {
  struct Borrows {
    const std::string& theirs;
    std::string own;
  };
  EXPECT_THAT(estimate(Borrows{text, text}), about(big));
}

TEST(HeapEstimate, AStructThatCannotBeTakenApartCountsForItsOwnSize) {
  struct Derived : Plain<int> {
    std::string text;
  };
  struct WithUnion {
    std::string text;
    union {
      int whole;
      float real;
    };
  };
  struct WithArray {
    char tag[4];  // NOLINT(*-c-arrays)
    std::string text;
  };
  struct Incomplete;
  EXPECT_EQ(estimate(Derived{{}, text}), sizeof(Derived));
  EXPECT_EQ(estimate(WithUnion{text, {1}}), sizeof(WithUnion));
  EXPECT_EQ(estimate(WithArray{"tag", text}), sizeof(WithArray));
  EXPECT_THAT(estimate(plain(std::shared_ptr<Incomplete>())), about(0));
}

}  // namespace
}  // namespace askbus::test::heap_estimate_test
