// A peer that breaks the rules of streams and headers, or knows none of them.
#include "raw_link.hpp"
#include "support/errors.hpp"
#include "unit/streams/fixture.hpp"
#include "wire/fields.hpp"
#include "wire/headers.hpp"
#include "wire/streams.hpp"

namespace askbus::test::stream_rules_test {
namespace {

using namespace streams;  // NOLINT(*-using-namespace): its messages
using wire::Kind;

class StreamRules : public testing::Test {
 protected:
  RawSession connect() { return {env.address(), "raw-" + std::to_string(++count_), env.id()}; }

  /// Sends the probe a stream with the id 5, and returns the probe's end of it.
  Stream<int> open_stream(RawSession& session) {
    const RawMessage sum = RawMessage::from(Sum{numbers_up_to(0)});
    session.send({.route = {.target = "/user/probe"}, .type = sum.type, .body = sum.bytes, .streams = {5, 1}});
    return probe.expect<Sum>(Process::patience).numbers;
  }

  static wire::Envelope item() { return {.kind = Kind::item, .id = 5, .body = "\x01"}; }

  RpcEnv env{{.name = "env", .listen = "127.0.0.1:0", .log = no_log}};
  testkit::Probe<Sum> probe{env, "probe"};
  std::shared_ptr<Production> production = std::make_shared<Production>();
  RpcEndpointRef counter = env.setup_endpoint<Counter>("counter", production);

 private:
  int count_ = 0;
};

TEST_F(StreamRules, AnItemWithoutCreditEndsTheSession) {
  RawSession session = connect();
  Stream<int> numbers = open_stream(session);
  session.send(item());
  session.await_reset();
  EXPECT_TRUE(fails(numbers.next(), ErrorCode::bad_message, {"beyond its credit"}));
}

TEST_F(StreamRules, SoDoAnEndAtTheWrongOffsetAnIdInUseAndAnItemWithLuggage) {
  const wire::Buffer offset = wire::encode_body(wire::StreamOffset{99});
  const std::string long_path(kib, 'x');
  const std::map<std::string, wire::Envelope> faults{
      {"ends elsewhere", {.kind = Kind::end, .id = 5, .body = offset.view()}},
      {"id twice", {.route = {.target = "/user/probe"}, .streams = {4, 2}}},
      {"more than 64 streams", {.route = {.target = "/user/probe"}, .streams = {100, 65}}},
      {"a route or headers", {.kind = Kind::item, .route = {.target = long_path}, .id = 5, .body = "\x01"}}};
  for (const auto& [cause, envelope] : faults) {
    RawSession session = connect();
    Stream<int> numbers = open_stream(session);
    const auto first = numbers.next();
    ASSERT_EQ(session.receive().kind, Kind::credit);
    session.send(item());
    EXPECT_EQ(first.get(), 1);
    session.send(envelope);
    EXPECT_TRUE(fails(numbers.next(), ErrorCode::bad_message, {cause}));
  }
}

TEST_F(StreamRules, SoDoHeadersOverTheirLimits) {
  const std::string large(max_headers_size, 'v');
  for (const std::string& headers :
       {wire::encode_headers({{"n", large}}), wire::encode_headers(std::vector<wire::NamedValue>(33, {"n", "v"}))}) {
    RawSession session = connect();
    session.send({.route = {.target = "/user/probe"}, .headers = headers});
    EXPECT_NO_THROW(session.await_reset());
  }
}

TEST_F(StreamRules, APeerWithoutStreamsGetsAnErrorThatSaysSo) {
  RawSession session = connect();
  const RawMessage count = RawMessage::from(Count{endless});
  EXPECT_THAT(session.ask("/user/counter", count.type, count.bytes),
              testing::HasSubstr("is of a release without streams"));
  EXPECT_TRUE(fails(env.select("askbus://raw-1/user/a").ask<Sum>(numbers_up_to(1)), ErrorCode::bad_message,
                    {"without streams"}));
  env.graceful_stop(counter, Process::patience).get();  // Which waits for any producer.
}

}  // namespace
}  // namespace askbus::test::stream_rules_test
