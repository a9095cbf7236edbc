// One publisher and several envs that subscribe, whose frames share what was written once.
#include <gmock/gmock.h>

#include <numeric>

#include "support/bus.hpp"
#include "support/proxy.hpp"

namespace askbus::test::audience_test {
namespace {

using namespace std::chrono_literals;

/// Its padding depends on its number, so that bytes from another's place would show.
struct Note {
  int number = 0;
  std::string padding = {};
  ASKBUS_MESSAGE("test.Note", number, padding);
};

char filler_of(int number) { return static_cast<char>('a' + (number % 26)); }
Note note(int number, std::size_t size = 10) { return {number, std::string(size, filler_of(number))}; }

struct Report {
  using Reply = std::vector<int>;
  ASKBUS_MESSAGE("test.Report");
};

/// Keeps -1 for each that it has missed.
struct Reader : RpcEndpoint {
  using Handles = Messages<Note, Missed, Report>;
  Task<> on_start() { co_await subscribe("news.*"); }

  void receive(const Note& note) {
    EXPECT_EQ(note.padding.find_first_not_of(filler_of(note.number)), std::string::npos) << note.number;
    numbers.push_back(note.number);
  }

  void receive(const Missed& missed) { numbers.insert(numbers.end(), missed.count, -1); }
  std::vector<int> receive_and_reply(Report /*report*/) { return std::exchange(numbers, {}); }

  std::vector<int> numbers;
};

std::vector<int> range(int first, int end) {
  std::vector<int> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

class AnAudience : public testing::Test {
 protected:
  AnAudience() {
    uplink.forward_to(bus.address());
    publisher.emplace(EnvOptions{.brokers = {uplink.address()}, .threads = 2, .ask_timeout = 1h, .log = no_log});
  }

  void add_readers(int count, EnvOptions options = {}) {
    while (count-- > 0) {
      options.name = "readers-" + std::to_string(envs.size());
      envs.push_back(bus.env(options));
      envs.back()->setup_endpoint<Reader>("reader").ask(Report{}).get();
      readers.push_back(publisher->setup_endpoint_ref("askbus://" + options.name + "/user/reader"));
    }
  }

  /// So that the publisher has its list, and all are in step.
  void warm_up() {
    for (const char* const topic : {"news.a", "news.b"}) publisher->publish(topic, note(0));
    expect_all_to_have({0, 0});
  }

  void expect_all_to_have(const std::vector<int>& numbers) {
    EXPECT_EQ(publisher->flush().get(), 0);
    for (const RpcEndpointRef& reader : readers) EXPECT_EQ(reader.ask(Report{}).get(), numbers) << reader.uri();
  }

  /// Returns how many bytes crossed the publisher's link for each that it published.
  double cost_of(int count, std::size_t size) {
    const std::size_t before = uplink.bytes_carried();
    for (int number = 0; number < count; ++number) publisher->publish("news.a", note(number, size));
    publisher->flush().get();
    const auto carried = static_cast<double>(uplink.bytes_carried() - before);
    expect_all_to_have(range(0, count));
    return carried / static_cast<double>(count * size);
  }

  Bus bus;
  Proxy uplink;
  std::vector<std::unique_ptr<RpcEnv>> envs;
  std::optional<RpcEnv> publisher;
  std::vector<RpcEndpointRef> readers;
};

TEST_F(AnAudience, CostsThePublishersLinkAboutOneCopy) {
  add_readers(8);
  warm_up();
  // Each session's headers and acknowledgements cross it too.
  EXPECT_LT(cost_of(2000, 1000), 2);
  EXPECT_LT(cost_of(40, 70 * kib), 2);
  EXPECT_LT(cost_of(2, 3 * mib), 2);
}

TEST_F(AnAudience, OnASlowLinkCostsItAboutOneCopyToo) {
  uplink.reshape({.megabits = 8, .delay = 5ms});
  add_readers(6);
  warm_up();
  EXPECT_LT(cost_of(300, 1000), 2.5);
  EXPECT_LT(cost_of(1, 300 * kib), 2.5);
}

TEST_F(AnAudience, GetsSendsAndPublicationsInTheOrderOfTheirThread) {
  add_readers(3);
  warm_up();
  std::mt19937 random(3);
  constexpr int count = 3000;
  for (int number = 0; number < count; ++number) {
    const Note next = note(number, random() % 200 == 0 ? 70 * kib : random() % 300);
    if (random() % 10 > 0) {
      publisher->publish(random() % 4 == 0 ? "news.a" : "news.b", next);
    } else {
      for (const RpcEndpointRef& reader : readers) reader.send(next);
    }
  }
  expect_all_to_have(range(0, count));
}

TEST_F(AnAudience, MissesNothingWhenThePublishersLinkBreaksOrTheBrokerRestarts) {
  add_readers(3);
  warm_up();
  constexpr int count = 6000;
  for (int number = 0; number < count; ++number) {
    publisher->publish("news.a", note(number, number % 500 == 0 ? 200 * kib : 500));
    if (number % 1500 == 700) uplink.cut();
    if (number == count / 2) bus.stop(), bus.start();
  }
  expect_all_to_have(range(0, count));
}

TEST_F(AnAudience, HasEachEnvFromWhenItSubscribesUntilItLeaves) {
  add_readers(3);
  warm_up();
  const auto publish = [&](int first, int end) {
    for (const int number : range(first, end)) publisher->publish("news.a", note(number));
  };
  publish(0, 100);
  add_readers(1);
  publish(100, 200);
  EXPECT_EQ(publisher->flush().get(), 0);
  EXPECT_THAT(readers.back().ask(Report{}).get(), testing::IsSupersetOf(range(100, 200)));
  readers.pop_back();
  envs.pop_back();
  publish(200, 300);
  publisher->flush().get();
  expect_all_to_have(range(0, 300));
}

TEST_F(AnAudience, WithOneEnvThatTakesOnlySmallMessagesLosesALargeOneThereAlone) {
  add_readers(2);
  add_readers(1, {.max_message_size = 100 * kib});
  warm_up();
  for (const int number : range(0, 5)) publisher->publish("news.a", note(number, number == 2 ? 200 * kib : 10));
  EXPECT_EQ(publisher->flush().get(), 1);
  EXPECT_THAT(readers.back().ask(Report{}).get(), testing::UnorderedElementsAre(0, 1, -1, 3, 4));
  readers.pop_back();
  expect_all_to_have(range(0, 5));
}

TEST_F(AnAudience, GetsWhatIsPublishedJustBeforeThePublisherEnds) {
  add_readers(3);
  warm_up();
  for (const int number : range(0, 1000)) publisher->publish("news.a", note(number));
  publisher.reset();
  for (const auto& env : envs) EXPECT_EQ(env->setup_endpoint_ref("/user/reader").ask(Report{}).get(), range(0, 1000));
}

}  // namespace
}  // namespace askbus::test::audience_test
