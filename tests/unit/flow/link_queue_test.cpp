#include "flow/link_queue.hpp"

#include <gmock/gmock.h>

namespace askbus::link_queue_test {
namespace {

using testing::ElementsAre;

/// A frame is a letter, many times over.
class QueueOfALink : public testing::Test {
 protected:
  void post(char letter, std::size_t size, Lane lane) {
    std::string frame(size, letter);
    if (!queue.send(frame, lane, {}, to_socket_)) queue.push(std::move(frame), lane);
  }

  /// The letters that have gone since the last call.
  std::string gone() {
    queue.drain({}, to_socket_);
    return std::exchange(gone_, {});
  }

  LinkQueue<std::string> queue;
  bool socket_full = false;
  std::uint64_t last_ping = 0;

 private:
  std::string gone_;
  std::function<bool(std::string&)> to_socket_ = [this](const std::string& frame) {
    if (socket_full) return false;
    if (frame.front() == '\x92') {
      last_ping = wire::decode_frame(frame).as<wire::Ping>()->number;
    } else {
      gone_ += frame.front();
    }
    return true;
  };
};

TEST_F(QueueOfALink, GivesEachSenderAnEqualShareOfTheBytesAndControlFramesTheFirstPlace) {
  socket_full = true;
  for (int count = 0; count < 3; ++count) post('a', 4 * kib, Lane::of("ada"));
  for (int count = 0; count < 5; ++count) post('b', 2 * kib, Lane::of("bob"));
  post('c', 100, Lane::of("cyd"));
  post('!', 10 * kib, {});
  socket_full = false;
  EXPECT_EQ(gone(), "!cbabbabba");
}

TEST_F(QueueOfALink, HoldsAllButControlFramesWhileAWindowIsUnanswered) {
  queue.use_window();
  for (int count = 0; count < 3; ++count) post('a', LinkWindow::tuning.initial / 2, Lane::of("ada"));
  post('!', 1, {});
  EXPECT_EQ(gone(), "aa!");
  queue.take_pong({last_ping}, {});
  EXPECT_EQ(gone(), "a");
}

TEST_F(QueueOfALink, KeepsWhatIsVitalInItsPlaceWhenItShedsTheRest) {
  socket_full = true;
  post('a', kib, Lane::of("ada"));
  post('r', kib, Lane::of("ada", Worth::vital));
  std::vector<Worth> dropped;
  queue.shed([&](Worth worth) { dropped.push_back(worth); });
  post('b', 1, Lane::of("ada"));
  socket_full = false;
  EXPECT_THAT(dropped, ElementsAre(Worth::repeatable));
  EXPECT_EQ(gone(), "rb");
}

}  // namespace
}  // namespace askbus::link_queue_test
