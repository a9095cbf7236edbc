// The broker's store of blocks, alone and against the ledger that an env keeps of it.
#include "block_store.hpp"

#include <gmock/gmock.h>

#include <random>

#include "flow/block_ledger.hpp"

namespace askbus::broker::block_store_test {
namespace {

using wire::Copy;

constexpr LinkId ada{1};
constexpr LinkId bob{2};

using Block = std::shared_ptr<const std::string>;

wire::SharedSpan span_of(const Block& block, std::size_t offset, std::size_t length) {
  return {{block, block->data()}, std::string_view(*block).substr(offset, length)};
}

class Blocks : public testing::Test {
 protected:
  std::string expand(LinkId link, const Copy& copy, std::string_view payload) {
    const auto [frame, falls_short] = store.expand(link, copy, payload);
    if (falls_short && link == ada) ledger.back_off();
    return frame ? std::string(frame->view()) : "nothing";
  }

  /// As a connection does. Returns what the broker makes of it.
  std::string send(const wire::SharedSpan& span) {
    const std::optional<Copy> copy = ledger.plan(span);
    carried += copy ? copy->fresh : span.size();
    if (!copy) return "head" + std::string(span.bytes);
    ledger.note_sent(*copy);
    return expand(ada, *copy, "head" + std::string(BlockLedger::fresh_bytes(*copy, span)));
  }

  void release() {
    if (const auto copy = ledger.release()) expand(ada, *copy, "");
  }

  BlockStore store;
  BlockLedger ledger;
  std::size_t carried = 0;
};

TEST_F(Blocks, AreKeptForTheirOwnLinkUntilItLetsThemGo) {
  EXPECT_EQ(expand(ada, {.block = 4, .length = 3, .fresh = 3}, "1abc"), "1abc");
  EXPECT_EQ(expand(ada, {.block = 4, .offset = 1, .length = 4, .fresh = 2}, "2de"), "2bcde");
  EXPECT_EQ(expand(ada, {.oldest = 4, .block = 4, .length = 2}, "3"), "3ab");
  EXPECT_EQ(expand(bob, {.block = 4, .length = 2}, "4"), "nothing");
  EXPECT_EQ(expand(ada, {.block = 4, .length = 6}, "5"), "nothing");
  EXPECT_EQ(expand(ada, {.oldest = 5, .block = 4, .length = 2}, "6"), "nothing");
  EXPECT_EQ(store.weight(), 0);
}

TEST_F(Blocks, WithAHoleGiveNoWrongBytes) {
  expand(ada, {.length = 2, .fresh = 2}, "ab");
  EXPECT_EQ(expand(ada, {.offset = 4, .length = 2, .fresh = 2}, "1ef"), "1ef");
  EXPECT_EQ(expand(ada, {.offset = 2, .length = 2}, "2"), "nothing");
}

TEST_F(Blocks, RefuseACopyThatCannotBeRight) {
  constexpr std::uint64_t huge = ~std::uint64_t{0};
  for (const Copy& copy : {Copy{.length = Copy::longest + 1}, Copy{.offset = huge, .length = 2},
                           Copy{.length = 9, .fresh = 9}, Copy{.length = 1, .fresh = 2}, Copy{.fresh = huge}})
    EXPECT_THROW(expand(ada, copy, "abc"), Error);
  EXPECT_EQ(store.weight(), 0);
}

TEST_F(Blocks, HaveABoundForEachLinkAndForAllAndPastItStillPassWhatComesWhole) {
  const std::string bytes(Copy::longest, 'x');
  for (std::uint64_t link = 1; link <= 6; ++link) {
    for (std::uint64_t block = 0; block < 2 + (Copy::most_kept / bytes.size()); ++block)
      ASSERT_TRUE(
          store.expand(LinkId{link}, {.block = block, .length = bytes.size(), .fresh = bytes.size()}, bytes).frame);
    EXPECT_LE(store.weight(), std::min<std::size_t>(link * Copy::most_kept, BlockStore::most_kept));
  }
  EXPECT_GT(store.weight(), BlockStore::most_kept - mib);
  for (std::uint64_t link = 1; link <= 6; ++link) store.forget(LinkId{link});
  EXPECT_EQ(store.weight(), 0);
}

TEST_F(Blocks, ThatOtherLinksLeaveNoRoomForGoWholeUntilThereIsRoomAgain) {
  const auto block = std::make_shared<const std::string>(Copy::longest, 'x');
  for (std::uint64_t link = 2; link <= 6; ++link) {
    for (std::uint64_t number = 0; number < Copy::most_kept / block->size(); ++number)
      expand(LinkId{link}, {.block = number, .length = block->size(), .fresh = block->size()}, *block);
  }
  const auto cost_of_three = [&] {
    carried = 0;
    for (int session = 0; session < 3; ++session)
      EXPECT_TRUE(send(span_of(block, 0, block->size())) == "head" + *block);
    return carried / block->size();
  };
  EXPECT_EQ(cost_of_three(), 3);
  store.forget(bob);
  for (int heartbeat = 0; heartbeat < 10; ++heartbeat) release();
  EXPECT_EQ(cost_of_three(), 1);
}

TEST_F(Blocks, TravelOnceHoweverTheSessionsCutThem) {
  const auto block = std::make_shared<const std::string>(60'000, 'x');
  for (const std::size_t cut : {1000, 60'000, 7000, 333}) {
    for (std::size_t offset = 0; offset < block->size(); offset += cut) send(span_of(block, offset, cut));
  }
  EXPECT_EQ(carried, block->size());
  EXPECT_EQ(send(span_of(block, 0, 5).to_go_whole()), "headxxxxx");
  EXPECT_EQ(carried, block->size() + 5);
}

TEST_F(Blocks, ThatNoSessionHasAreReleasedWithoutFurtherTraffic) {
  auto block = std::make_shared<const std::string>(100, 'x');
  send(span_of(block, 0, 100));
  release();
  EXPECT_GT(store.weight(), 0);
  block = nullptr;
  release();
  EXPECT_EQ(store.weight(), 0);
  EXPECT_FALSE(ledger.release());
}

TEST_F(Blocks, GiveBackEverySpanAsItWasWhateverTheOrderAndPastTheBound) {
  std::mt19937 random(7);
  const auto below = [&](std::size_t bound) { return random() % bound; };
  std::string noise(512 * kib, '\0');
  std::ranges::generate(noise, [&] { return static_cast<char>(random()); });

  std::vector<Block> blocks(400);
  std::size_t heaviest = 0;
  for (int step = 0; step < 6000; ++step) {
    Block& block = blocks[below(blocks.size())];
    if (!block || below(8) == 0) block = std::make_shared<const std::string>(noise.substr(below(noise.size())));
    const std::size_t offset = below(2) == 0 ? 0 : below(block->size());
    const wire::SharedSpan span = span_of(block, offset, 1 + below(Copy::longest + kib));
    ASSERT_TRUE(send(span) == "head" + std::string(span.bytes)) << "at step " << step;
    if (below(100) == 0) release();
    heaviest = std::max(heaviest, store.weight());
  }
  EXPECT_THAT(heaviest, testing::AllOf(testing::Gt(Copy::most_kept - mib), testing::Le(Copy::most_kept)));
}

}  // namespace
}  // namespace askbus::broker::block_store_test
