#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <thread>

#include "support/bus.hpp"
#include "text.hpp"

namespace askbus::test::latency_test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::FieldsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

struct Work {
  std::chrono::milliseconds time{};
  using Reply = void;
  ASKBUS_MESSAGE("test.Work", time);
};

struct Later {
  using Reply = void;
  ASKBUS_MESSAGE("test.Later");
};

struct Nap {
  std::chrono::milliseconds time{};
  ASKBUS_MESSAGE("test.Nap", time);
};

struct Child : RpcEndpoint {
  using Handles = Messages<Work, Later, Nap>;
  Task<> receive_and_reply(Work work) { co_await delay(work.time); }
  void receive_and_reply(Later /*request*/, Responder<void> responder) {
    schedule_once(3s, [responder] { responder.reply(); });
  }
  static void receive(Nap nap) {
    if (nap.time > 0ms) std::this_thread::sleep_for(nap.time);
  }
};

struct Parent : RpcEndpoint {
  using Handles = Messages<Work>;
  Task<> receive_and_reply(Work work) { co_await child.ask(work); }
  RpcEndpointRef child = spawn<Child>("child");
};

struct Relay : RpcEndpoint {
  using Handles = Messages<RawMessage>;
  void receive_and_reply(RawMessage message, const Responder<RawMessage>& /*responder*/) {
    forward(select("/user/nobody"), std::move(message));
  }
};

struct Sleeper : RpcEndpoint {
  explicit Sleeper(const Promise<>& woken) {
    schedule_once(0s, [] { std::this_thread::sleep_for(40ms); });
    schedule_once(1ms, [woken] { woken.set_value(); });
  }
};

Inspection look(RpcEnv& env) { return env.select("/system/inspect").ask(Inspect{}).get(); }

Inspection::Latency series(RpcEnv& env, std::string_view endpoint_class, std::string_view type) {
  for (const Inspection::Latency& each : look(env).latencies.value_or(std::vector<Inspection::Latency>())) {
    if (each.type == type && (each.endpoint_class.empty() == endpoint_class.empty()) &&
        each.endpoint_class.ends_with(endpoint_class))
      return each;
  }
  throw std::runtime_error(concat("no series for ", endpoint_class, " and ", type));
}

auto is_about(Duration time) { return testing::Optional(AllOf(Ge(time * 3 / 4), Le(time * 5 / 4))); }

TEST(AHistogram, GivesPercentilesToAnEighthAndWhatItHasGained) {
  for (Duration time = 150ns; time < 100s; time = time * 107 / 100) {
    Histogram one;
    one.add(Histogram::bucket_of(time), 1);
    EXPECT_THAT(one.percentile(0.5), testing::Optional(AllOf(Ge(time * 7 / 8), Le(time * 7 / 6)))) << time.count();
  }
  Histogram before;
  before.add(Histogram::bucket_of(1s), 50);
  Histogram after = before;
  after.add(Histogram::bucket_of(10us), 98);
  after.add(Histogram::bucket_of(forever), 2);
  const Histogram gained = after.since(before);
  EXPECT_EQ(gained.count(), 100U);
  EXPECT_THAT(gained.percentile(0.5), is_about(10us));
  EXPECT_EQ(gained.percentile(0.99), 100s);
  EXPECT_EQ(Histogram().percentile(0.5), std::nullopt);
  EXPECT_EQ((Histogram{.first = UINT32_MAX, .counts = {1}}.since(before).count()), 0U);
}

TEST(Latencies, PutAStallDownToTheChildThatHadItAndNotToThoseWhoWaited) {
  testkit::TestEnv env;
  const RpcEndpointRef parent = env.setup_endpoint<Parent>("parent");
  const Future<void> first = parent.ask(Work{400ms});
  parent.ask(Work{400ms}).get();

  const Inspection::Latency child = series(env, "Child", "test.Work");
  EXPECT_EQ(child.handler.count(), 2U);
  EXPECT_THAT(child.handler.percentile(0.5), is_about(400ms));
  EXPECT_THAT(child.slowest, testing::Optional(FieldsAre(400ms, "/user/parent/child", testing::_)));
  const Inspection::Latency waiter = series(env, "Parent", "test.Work");
  EXPECT_THAT(waiter.handler.percentile(0.5), is_about(400ms));
  EXPECT_THAT(waiter.wait.percentile(0.5), is_about(400ms));
  EXPECT_THAT(waiter.inbox.percentile(0.9), is_about(400ms));
  EXPECT_THAT(waiter.slowest, testing::Optional(FieldsAre(0ms, "/user/parent", testing::_)));
  EXPECT_THAT(series(env, "", "test.Work").wait.percentile(0.9), is_about(800ms));

  env.advance(55s);
  parent.ask(Work{300ms}).get();
  env.advance(10s);
  EXPECT_THAT(series(env, "Child", "test.Work").slowest, testing::Optional(FieldsAre(300ms, testing::_, 10s)));
  env.advance(51s);
  EXPECT_FALSE(series(env, "Child", "test.Work").slowest);
}

TEST(Latencies, OfAResponderLastUntilItAnswers) {
  testkit::TestEnv env;
  env.setup_endpoint<Child>("child").ask(Later{}).get();
  const Inspection::Latency later = series(env, "Child", "test.Later");
  EXPECT_EQ(later.handler.count(), 1U);
  EXPECT_THAT(later.handler.percentile(0.5), is_about(3s));
}

TEST(Latencies, ShowEachRareSlowHandlerAmongManyAndEstimateTheRest) {
  RpcEnv env;
  const RpcEndpointRef child = env.setup_endpoint<Child>("child");
  constexpr int messages = 60'000;
  for (int count = 1; count <= messages; ++count) child.send(Nap{count % 20'000 == 9'001 ? 40ms : 0ms});
  child.ask(Work{}).get();
  const Inspection::Latency naps = series(env, "Child", "test.Nap");
  std::uint64_t slow = 0;
  for (std::size_t bucket = Histogram::bucket_of(25ms); bucket < Histogram::buckets; ++bucket)
    slow += naps.handler.count_in(bucket);
  EXPECT_GE(slow, 3U);
  EXPECT_THAT(naps.handler.count(), AllOf(Ge(messages / 2U), Le(messages * 2U)));
  EXPECT_THAT(naps.inbox.count(), AllOf(Ge(messages / 2U), Le(messages * 2U)));
  EXPECT_THAT(naps.slowest, testing::Optional(FieldsAre(Ge(25ms), "/user/child", testing::_)));
}

TEST(Latencies, ShowASlowTimer) {
  RpcEnv env;
  const Promise<> woken;
  env.setup_endpoint<Sleeper>("sleeper", woken);
  woken.future().get();
  EXPECT_THAT(series(env, "Sleeper", "(timer)").slowest,
              testing::Optional(FieldsAre(Ge(25ms), "/user/sleeper", testing::_)));
}

TEST(Metrics, GrowNeitherWithEndpointsNorWithTheNamesOfOthers) {
  testkit::TestEnv env({.name = "shop", .log = no_log});
  const RpcEndpointRef relay = env.setup_endpoint<Relay>("relay");
  int number = 0;
  const auto lines_after = [&](int more) {
    for (const int last = number + more; number < last; ++number) {
      env.setup_endpoint<Child>(concat("child-", number)).ask(Work{}).get();
      EXPECT_FALSE(relay.ask(RawMessage{concat("type.", number), "\xc0"}).result());
      env.advance(1s);
    }
    return std::ranges::count(env.metrics(), '\n');
  };
  const auto lines = lines_after(100);
  EXPECT_EQ(lines_after(100), lines);
  EXPECT_THAT(env.metrics(),
              AllOf(HasSubstr("askbus_handled_total{env=\"shop\"} 400\n"),
                    HasSubstr("Child\",type=\"test.Work\",le=\"+Inf\"} 200\n"), HasSubstr("Relay\",type=\"*\"} 200\n"),
                    testing::Not(HasSubstr("Relay\",type=\"type"))));
}

struct Member : Child {
  Task<> on_start() {
    co_await join("work");
    co_await subscribe("news.*");
  }
};

TEST(Flows, CountEachMessageOnceForItsEnvItsServiceOrItsTopic) {
  const Bus bus;
  const auto server = bus.env({.name = "server"});
  const auto client = bus.env();
  server->setup_endpoint<Member>("member").ask(Work{}).get();
  for (int count = 0; count < 2; ++count) client->select("askbus://server/user/member").ask(Work{}).get();
  EXPECT_FALSE(client->select("askbus://server/user/nobody").ask(Work{}).result());
  for (int count = 0; count < 4; ++count) client->select("cluster://default/work").ask(Work{}).get();
  EXPECT_FALSE(client->select("cluster://default/work").ask(RawMessage{"test.Unknown", "\xc0"}).result());
  for (int count = 0; count < 6; ++count) client->publish("news.sport", Nap{});
  client->flush().get();
  EXPECT_THAT(look(*client).flows, testing::Optional(testing::UnorderedElementsAre(
                                       FieldsAre("server", "", "", 3, 1), FieldsAre("server", "work", "", 5, 0),
                                       FieldsAre("", "work", "", 0, 1), FieldsAre("", "", "news.sport", 6, 0))));
}

struct Trace {
  bool goes_on = false;
  using Reply = std::string;
  ASKBUS_MESSAGE("test.Trace", goes_on);
};

struct Tracer : RpcEndpoint {
  using Handles = Messages<Trace>;
  void receive_and_reply(Trace request, const Responder<std::string>& responder) {
    if (!request.goes_on) return responder.reply(concat(traceparent(), "/", header("tenant")));
    self().ask(Trace{}).then([this, responder](const Result<std::string>& /*first*/) {
      self().ask(Trace{}).then([responder](Result<std::string> second) { responder.reply(std::move(second).value()); });
    });
  }
};

TEST(ACallback, PassesOnTheTraceOfTheHandlerThatSetItAndNoOtherHeader) {
  testkit::TestEnv env;
  const RpcEndpointRef tracer = env.setup_endpoint<Tracer>("tracer");
  EXPECT_EQ(tracer.with_traceparent("trace").with_header("tenant", "acme").ask(Trace{true}).get(), "trace/");
}

struct Poller : RpcEndpoint {
  using Handles = Messages<Trace>;
  explicit Poller(std::vector<std::string>* its_seen) : seen(*its_seen) {}

  std::string receive_and_reply(Trace request) {
    if (request.goes_on) poll();
    seen.emplace_back(traceparent());
    return {};
  }
  void poll() {
    if (seen.size() < 100) self().ask(Trace{}).then([this](const Result<std::string>& /*reply*/) { poll(); });
  }

  std::vector<std::string>& seen;
};

TEST(ACallback, InAnEndlessLoopLetsGoOfItsFirstMessage) {
  std::vector<std::string> seen;
  testkit::TestEnv env;
  env.setup_endpoint<Poller>("poller", &seen).with_traceparent("trace").ask(Trace{true}).get();
  env.run();
  EXPECT_EQ(seen.at(30), "trace");
  EXPECT_EQ(seen.back(), "");
}

}  // namespace
}  // namespace askbus::test::latency_test
