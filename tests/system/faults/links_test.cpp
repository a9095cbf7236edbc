// Links that are slow, or fast and long. All arrives, small asks pass large mail, and a long link is filled.
#include <future>
#include <ranges>

#include "shaped_cluster.hpp"
#include "support/scratch.hpp"
#include "text.hpp"

namespace askbus::test::faults::links_test {
namespace {

/// It repeats with a prime period, which is quick to make and still shows a misplaced piece.
std::string pattern(std::size_t size) {
  const std::string period = noise(100'003);
  std::string bytes;
  while (bytes.size() < size) bytes.append(period, 0, size - bytes.size());
  return bytes;
}

struct Put {
  std::string bytes;
  ASKBUS_MESSAGE("faults.Put", bytes);
};

/// Answered with the size of each Put so far, or 0 for one that was not a pattern().
struct List {
  using Reply = std::vector<std::size_t>;
  ASKBUS_MESSAGE("faults.List");
};

/// Answered with a pattern().
struct Get {
  std::size_t size = 0;
  using Reply = std::string;
  ASKBUS_MESSAGE("faults.Get", size);
};

class Store : public RpcEndpoint {
 public:
  using Handles = Messages<Put, List, Get>;

  void receive(const Put& put) { sizes_.push_back(put.bytes == pattern(put.bytes.size()) ? put.bytes.size() : 0); }
  std::vector<std::size_t> receive_and_reply(List /*ask*/) const { return sizes_; }
  static std::string receive_and_reply(Get get) { return pattern(get.size); }

 private:
  std::vector<std::size_t> sizes_;
};

/// A thread that makes one small ask after another, and stops at the first that fails.
class Asker {
 public:
  Asker(std::string who, const Selection& counter)
      : who_(std::move(who)), thread_([this, counter](const std::stop_token& stop) { run(counter, stop); }) {}

  /// Waits for the answer to an ask that is yet to be made.
  void await_answer() const {
    const int wanted = answered_ + 2;
    EXPECT_TRUE(eventually([&] { return answered_ >= wanted || failed_; })) << who_;
  }

  void finish(Duration bound) {
    thread_ = {};
    figure("longest small ask from " + who_, longest_, bound);
  }

 private:
  void run(const Selection& counter, const std::stop_token& stop) {
    while (!stop.stop_requested() && !failed_) {
      const TimePoint start = now();
      const Result<std::uint64_t> answer = counter.ask(AskedNumber{}).result();
      longest_ = std::max(longest_, now() - start);
      failed_ = !answer;
      EXPECT_FALSE(failed_) << "a small ask from " << who_ << " failed: " << answer.error().what();
      ++answered_;
      std::this_thread::sleep_until(start + 100ms);  // So that the asks are no load themselves.
    }
  }

  std::string who_;
  Duration longest_ = {};
  std::atomic<int> answered_ = 0;
  std::atomic<bool> failed_ = false;
  std::jthread thread_;
};

class FaultsOfSlowLinks : public ShapedCluster {
 protected:
  static constexpr std::size_t largest = 16'000'000;

  static Shape slow(double megabits) { return {.megabits = megabits, .delay = 10ms, .buffer = 100ms}; }

  /// The short forms need only enough that no load on the machine lets it cross before a few small asks have.
  static std::size_t large_for(const Shape& shape) {
    return short_or_full(std::min(largest, shape.bytes_in(30s)), largest);
  }

  RpcEndpointRef store_for(RpcEnv& caller) const {
    return caller.setup_endpoint_ref(on_server("/user/store")).with_timeout(transfer_timeout);
  }

  /// Runs `load`, which puts `bytes` on the link, with small asks beside it from its start to its end: from `same`, and
  /// from an env that has yet to meet the server. They must be answered before three quarters of it has crossed.
  /// A short form then has nothing more to learn from a slow link, and makes it fast.
  void ask_beside(RpcEnv& same, std::size_t bytes, Duration bound, const std::function<void()>& load) {
    RpcEnv& other = start_caller();
    const std::size_t before = link().bytes_carried();
    const TimePoint start = now();
    std::future<void> loaded = std::async(std::launch::async, load);
    std::array askers{Asker("the same env", same.select(on_server("/user/counter"))),
                      Asker("another env", other.select(on_server("/user/counter")))};

    // An ask that left before the load did would show nothing.
    EXPECT_TRUE(eventually([&] { return link().bytes_carried() - before > 64 * kib; }));
    for (const Asker& asker : askers) asker.await_answer();
    EXPECT_LT(link().bytes_carried() - before, bytes / 4 * 3) << "small asks waited behind the load";
    if (!full()) link().reshape({});

    EXPECT_NO_THROW(loaded.get());
    figure("time for all to arrive", now() - start);
    for (Asker& asker : askers) asker.finish(bound);
    expect_no_break();
  }

  void send_a_large_message(const Shape& shape) {
    start_server(shape).setup_endpoint<Store>("store");
    RpcEnv& sender = start_caller();
    const RpcEndpointRef store = store_for(sender);
    const std::vector<std::size_t> sizes{1, large_for(shape), 2};
    ask_beside(sender, large_for(shape), 1500ms, [&] {
      for (const std::size_t size : sizes) store.send(Put{pattern(size)});
      EXPECT_EQ(store.ask(List{}).get(), sizes);
    });
  }

  void ask_for_a_large_reply(const Shape& shape) {
    start_server(shape).setup_endpoint<Store>("store");
    RpcEnv& caller = start_caller();
    const RpcEndpointRef store = store_for(caller);
    const std::size_t size = large_for(shape);
    ask_beside(caller, size, 1500ms, [&] { EXPECT_TRUE(store.ask(Get{size}).get() == pattern(size)); });
  }

  void flood_from_many_envs(const Shape& shape, Duration bound) {
    constexpr std::uint64_t senders = 32;
    const std::string padding(4000, '.');
    const std::size_t bytes = std::max(large_for(shape), shape.bytes_in(30s));
    const std::uint64_t each = bytes / senders / padding.size();
    const RpcEndpointRef sink = start_server(shape).setup_endpoint<Counter>("sink").with_timeout(transfer_timeout);
    std::vector<RpcEndpointRef> targets;
    RpcEnv* last = nullptr;
    while (targets.size() < senders) {
      last = &start_caller();
      targets.push_back(last->setup_endpoint_ref(on_server("/user/sink")));
    }

    ask_beside(*last, bytes, bound, [&] {
      const Future<Tally> one_is_done = sink.ask<Report>(1U, each);
      std::vector<std::future<void>> floods(senders);
      for (std::uint64_t stream = 0; stream < senders; ++stream) {
        floods[stream] = std::async(std::launch::async, [&, stream] {
          for (std::uint64_t value = 1; value < each; ++value) targets[stream].send(Number{stream, value, padding});
          targets[stream].with_timeout(transfer_timeout).ask(AskedNumber{stream, each}).get();
        });
      }
      for (std::future<void>& flood : floods) flood.get();
      expect_exactly(tally_of(sink), senders * each);

      const Tally first_done = one_is_done.get();
      const std::uint64_t least =
          first_done.latest.size() < senders ? 0 : std::ranges::min(first_done.latest | std::views::values);
      figure_share("progress of the last sender when the first is done",
                   static_cast<double>(least) / static_cast<double>(each), 0.5);
    });
  }
};

ON_ENV_AND_BROKER(FaultsOfSlowLinks);

TEST_P(FaultsOfSlowLinks, SmallAsksPassALargeMessageAt1Mbit) { send_a_large_message(slow(1)); }
TEST_P(FaultsOfSlowLinks, SmallAsksPassALargeMessageAt10Mbit) { send_a_large_message(slow(10)); }
TEST_P(FaultsOfSlowLinks, SmallAsksPassALargeReplyAt1Mbit) { ask_for_a_large_reply(slow(1)); }
TEST_P(FaultsOfSlowLinks, SmallAsksPassALargeReplyAt10Mbit) { ask_for_a_large_reply(slow(10)); }
TEST_P(FaultsOfSlowLinks, SmallAsksPassManyFloodsAt1Mbit) { flood_from_many_envs(slow(1), 3s); }
TEST_P(FaultsOfSlowLinks, SmallAsksPassManyFloodsAt10Mbit) { flood_from_many_envs(slow(10), 1500ms); }

TEST_P(FaultsOfSlowLinks, ASessionOutlastsAMessageThatTakesLongerThanPeerTimeout) {
  if (!full()) options.peer_timeout = sanitized ? 6s : 3s;
  const Shape shape = slow(4);
  start_server(shape).setup_endpoint<Store>("store");
  const RpcEndpointRef store = store_for(start_caller());
  const std::size_t size = shape.bytes_in(options.peer_timeout + (2 * options.heartbeat));
  store.send(Put{pattern(size)});
  EXPECT_EQ(store.ask(List{}).get(), std::vector{size});
  expect_no_break();
}

/// Each test begins with a new session, so its times include the growth of the window.
class FaultsOfLongLinks : public ShapedCluster {
 protected:
  static constexpr Shape fast{.megabits = 800, .delay = 50ms};
  static constexpr Shape jittery{.megabits = 100, .delay = 25ms, .jitter = 5ms};

  void start(const Shape& shape, std::size_t full_mebibytes) {
    mebibytes_ = short_or_full<std::size_t>(2, full_mebibytes);
    least_time_ = shape.time_for(mebibytes_ * mib);
    FileServer& files = start_server(shape).file_server();
    files.add_directory("all", scratch_.path());
    files.accept_uploads("all", scratch_.path(), {.quota = 4 * mebibytes_ * mib});
    caller_ = &start_caller();
    counter_ = caller_->setup_endpoint_ref(on_server("/user/counter"));
  }

  /// These return the share of the link that they filled.
  double send() {
    const std::string padding(64 * kib, '.');
    const std::uint64_t count = mebibytes_ * mib / padding.size();
    return share_filled_by([&] {
      for (std::uint64_t value = 1; value <= count; ++value) counter_.send(Number{0, value, padding});
      expect_exactly(tally_of(counter_), count);
    });
  }

  double fetch() {
    return copy([this] { caller_->fetch_file(on_server("/files/all/original"), scratch_ / "copy"); });
  }

  double upload() {
    return copy([this] { caller_->upload_file(scratch_ / "original", on_server("/files/all/copy")); });
  }

 private:
  double copy(const std::function<void()>& transfer) {
    scratch_.write_noise("original", mebibytes_);
    const double share = share_filled_by(transfer);
    EXPECT_EQ(Process({"cmp", scratch_ / "original", scratch_ / "copy"}).wait(), 0);
    std::filesystem::remove(scratch_ / "copy");
    return share;
  }

  double share_filled_by(const std::function<void()>& transfer) {
    const TimePoint start = now();
    transfer();
    const double share = ratio(least_time_, now() - start);
    expect_no_break();
    return share;
  }

  Scratch scratch_;
  std::size_t mebibytes_ = 0;
  Duration least_time_ = {};
  RpcEnv* caller_ = nullptr;
  RpcEndpointRef counter_;
};

ON_ENV_AND_BROKER(FaultsOfLongLinks);

TEST_P(FaultsOfLongLinks, SendsFillHalfOfAFastLink) {
  start(fast, 512);
  figure_share("share of the link", send(), 0.5);
}

TEST_P(FaultsOfLongLinks, AFetchFillsHalfOfAFastLink) {
  start(fast, 512);
  figure_share("share of the link", fetch(), 0.5);
}

TEST_P(FaultsOfLongLinks, AnUploadFillsHalfOfAFastLink) {
  start(fast, 512);
  figure_share("share of the link", upload(), 0.5);
}

TEST_P(FaultsOfLongLinks, AFileKeepsUpWithSendsDespiteJitter) {
  start(jittery, 96);
  const double sends = send();
  figure_share("share of the link that sends fill", sends, 0);
  figure_share("speed of a fetch beside that of sends", fetch() / sends, 0.8);
  figure_share("speed of an upload beside that of sends", upload() / sends, 0.8);
}

}  // namespace
}  // namespace askbus::test::faults::links_test
