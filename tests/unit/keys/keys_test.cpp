#include <askbus/testkit.hpp>

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <zmq.hpp>

#include "keys/key_file.hpp"
#include "support/routes.hpp"
#include "support/scratch.hpp"
#include "wire/frame.hpp"

namespace askbus::test::keys_test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Property;

struct Enrol {
  std::string service;
  std::string topic;
  using Reply = void;
};

struct Host : RpcEndpoint {
  using Handles = Messages<std::string, Enrol>;

  void receive(const std::string& news) { heard += news + " from " + std::string(principal()) + ";"; }
  std::string receive_and_reply(const std::string& question) const {
    return question == "heard?" ? heard : std::string(principal());
  }
  Task<> receive_and_reply(const Enrol& wish) {
    if (!wish.service.empty()) co_await join(wish.service);
    if (!wish.topic.empty()) co_await subscribe(wish.topic);
  }

  std::string heard;
};

auto is_error(ErrorCode code, const std::string& text) {
  return AllOf(Property(&Error::code, code), Property(&Error::what, HasSubstr(text)));
}

auto denied(const std::string& text) { return testing::Throws<Error>(is_error(ErrorCode::denied, text)); }

class WithKeys : public testing::Test {
 protected:
  WithKeys() {
    for (const char* name : {"broker", "alice", "bob", "mallory"}) generate_keys(scratch / name);
  }

  [[nodiscard]] std::string pub(const std::string& name) const { return scratch / (name + ".pub"); }
  [[nodiscard]] std::string key(const std::string& name) const { return scratch / (name + ".key"); }
  [[nodiscard]] Permit all(const std::string& name) const { return {.key = pub(name), .all = true}; }

  void start_broker(std::vector<Permit> permits) {
    broker.emplace(BrokerOptions{.listen = "127.0.0.1:0",
                                 .key = key("broker"),
                                 .permits = std::move(permits),
                                 .reconnect_grace = {},
                                 .log = no_log});
  }

  /// An env on the broker, under the key `as`.
  [[nodiscard]] std::unique_ptr<RpcEnv> env(const std::string& as, const std::string& name = {}) const {
    return std::make_unique<RpcEnv>(EnvOptions{.name = name.empty() ? as : name,
                                               .brokers = {broker->address()},
                                               .threads = 2,
                                               .keys = {.secret = key(as), .brokers = {pub("broker")}},
                                               .log = no_log});
  }

  [[nodiscard]] std::unique_ptr<RpcEnv> host(const std::string& as, const std::string& name = {}) const {
    auto started = env(as, name);
    started->setup_endpoint<Host>("host");
    return started;
  }

  static std::string ask(const RpcEnv& from, const std::string& env, const std::string& question = "who am I?") {
    return from.select("askbus://" + env + "/user/host").ask(question).get();
  }

  static void enrol(const RpcEnv& env, const std::string& service, const std::string& topic) {
    env.select("host").ask<Enrol>(service, topic).get();
  }

  Scratch scratch;
  std::optional<Broker> broker;
};

using KeyFiles = WithKeys;

TEST_F(KeyFiles, OnlyItsOwnerCanReadASecretAndNoKeyIsOverwritten) {
  struct stat status{};
  ASSERT_EQ(stat(key("alice").c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777U, 0600);
  EXPECT_EQ(public_key_of(read_secret_key(key("alice"))), read_public_key(pub("alice")));

  const std::string secret = scratch.read("alice.key");
  EXPECT_THAT([&] { generate_keys(scratch / "alice"); }, testing::ThrowsMessage<Error>(HasSubstr("never overwritten")));
  EXPECT_EQ(scratch.read("alice.key"), secret);

  scratch.write("half.pub", "mine");
  EXPECT_THROW(generate_keys(scratch / "half"), Error);
  EXPECT_EQ(scratch.read("half.pub"), "mine");
  EXPECT_FALSE(scratch.names().contains("half.key"));
}

TEST_F(KeyFiles, VersionOneOpensHoweverItWasSaved) {
  const std::string line = "askbus-public-key-1 " + std::string(62, '0') + "aB";
  for (const std::string& saved : {line, line + "\r\n", "\xef\xbb\xbf" + line + "\n\n", "\n  " + line + " \t\n"}) {
    EXPECT_EQ(read_public_key(scratch.write("saved.pub", saved)), std::string(31, '\0') + "\xab");
  }
}

TEST_F(KeyFiles, AWrongFileIsNamedWithTheCauseAndNeverQuoted) {
  const std::string secret = scratch.read("alice.key");
  const std::string digits = secret.substr(secret.find(' ') + 1, 32);
  const auto expect_refusal = [&](auto read, const std::string& path, const std::string& cause) {
    EXPECT_THAT([&] { read(path); }, testing::ThrowsMessage<Error>(AllOf(HasSubstr(cause), Not(HasSubstr(digits)))));
  };
  expect_refusal(read_public_key, key("alice"), "it is a secret key");
  expect_refusal(read_secret_key, pub("alice"), "it is a public key");
  expect_refusal(read_secret_key, key("nobody"), "No such file");
  expect_refusal(read_secret_key, scratch.path(), "Is a directory");
  expect_refusal(read_secret_key, secret, "the name of its file");
  expect_refusal(read_secret_key, scratch.write("empty", ""), "does not start with");
  expect_refusal(read_secret_key, scratch.write("cut", secret.substr(0, 70)), "64 hexadecimal digits");
  expect_refusal(read_secret_key, scratch.write("two", secret + secret), "nothing else");
  expect_refusal(read_secret_key,
                 scratch.write("wide", std::string("\xff\xfe"
                                                   "a\0s\0",
                                                   6)),
                 "UTF-16");
}

using KeyedBroker = WithKeys;

TEST_F(KeyedBroker, AHandlerReadsTheNameOfItsCallersKey) {
  start_broker({all("alice"), {.key = pub("bob"), .name = "robert", .all = true}});
  const auto alice = host("alice");
  const auto bob = host("bob", "any-name");
  EXPECT_EQ(ask(*bob, "alice"), "robert");
  EXPECT_EQ(ask(*alice, "any-name"), "alice");
  EXPECT_EQ(ask(*alice, "alice"), "");

  enrol(*alice, "", "news");
  bob->publish("news", "extra");
  bob->flush().get();
  EXPECT_EQ(ask(*alice, "alice", "heard?"), "extra from robert;");
}

TEST_F(KeyedBroker, AKeyThatIsNotListedIsDeniedAtOnce) {
  start_broker({all("alice")});
  const EnvOptions options{
      .brokers = {broker->address()}, .keys = {key("mallory"), {pub("broker")}}, .connect_timeout = 1h};
  EXPECT_THAT([&] { RpcEnv{options}; }, denied("no permit for this side's key"));
}

TEST_F(KeyedBroker, AWrongOrMissingKeyGetsAnErrorThatNamesTheLikelyCause) {
  start_broker({all("alice")});
  const Broker plain({.listen = "127.0.0.1:0", .log = no_log});
  const auto expect_failure = [](const Broker& at, const Keys& keys, const std::string& cause) {
    const EnvOptions options{.brokers = {at.address()}, .keys = keys, .connect_timeout = 2s, .log = no_log};
    EXPECT_THAT([&] { RpcEnv{options}; }, testing::ThrowsMessage<Error>(testing::ContainsRegex(cause)));
  };
  expect_failure(*broker, {key("alice"), {pub("bob")}}, "its public key is not the one given");
  expect_failure(*broker, {}, "uses keys, and this side does not");
  expect_failure(plain, {key("alice"), {pub("broker")}}, "uses keys, and it does not|it uses no keys");
  expect_failure(*broker, {key("alice")}, "without its public key");
  expect_failure(*broker, {"", {pub("broker")}}, "need a secret key");
}

TEST_F(KeyedBroker, AnEnvFindsItsBrokersKeyAmongSeveral) {
  start_broker({all("alice")});
  const RpcEnv alice({.name = "alice",
                      .brokers = {broker->address()},
                      .keys = {key("alice"), {pub("bob"), pub("mallory"), pub("broker")}}});
  EXPECT_THAT(alice.list().get().envs, ElementsAre("alice"));
}

TEST_F(KeyedBroker, WithAKeyAndNoPermitsItSaysSoAndOneKeyHasOnePermit) {
  EXPECT_THAT([&] { start_broker({}); }, testing::ThrowsMessage<Error>(HasSubstr("--allow")));
  EXPECT_THAT([&] { start_broker({all("bob"), all("bob")}); }, testing::ThrowsMessage<Error>(HasSubstr("two permits")));
}

using Permits = WithKeys;

TEST_F(Permits, AKeyTakesOnlyTheEnvNamesThatItWasGiven) {
  start_broker({{.key = pub("alice"), .envs = {"worker-*"}}, {.key = pub("bob")}});
  EXPECT_EQ(env("alice", "worker-1")->name(), "worker-1");
  EXPECT_THAT([&] { return env("alice", "master"); }, denied(R"(key "alice" may not take the env name "master")"));
  EXPECT_THAT([&] { return env("bob"); }, denied("`envs`"));
}

TEST_F(Permits, AKeyOpensSessionsOnlyToTheEnvsThatItWasGiven) {
  start_broker({all("alice"), {.key = pub("bob"), .envs = {"bob"}, .talk_to = {"shop"}}});
  const auto shop = host("alice", "shop");
  const auto vault = host("alice", "vault");
  const auto bob = host("bob");
  EXPECT_EQ(ask(*bob, "shop"), "bob");
  EXPECT_THAT([&] { ask(*bob, "vault"); }, denied(R"(may not talk to env "vault")"));
  EXPECT_THAT([&] { ask(*bob, "nowhere"); }, denied("`talk_to`"));

  // A ref needs no lookup, and opens no door either.
  enrol(*vault, "gold", "");
  EXPECT_THAT([&] { bob->select("cluster://default/gold").ask("who am I?").get(); }, denied("`talk_to`"));
}

TEST_F(Permits, ASessionThatOneSideMayOpenCarriesMessagesBothWays) {
  start_broker({all("alice"), {.key = pub("bob"), .envs = {"bob"}}});
  const auto alice = host("alice");
  const auto bob = host("bob");
  EXPECT_THAT([&] { ask(*bob, "alice"); }, denied("`talk_to`"));
  EXPECT_EQ(ask(*alice, "bob"), "alice");
  EXPECT_EQ(ask(*bob, "alice"), "bob");
}

TEST_F(Permits, TheRightToTalkToAFileServerIsEnoughToFetchAndUpload) {
  start_broker({{.key = pub("alice"), .envs = {"alice"}}, {.key = pub("bob"), .envs = {"bob"}, .talk_to = {"alice"}}});
  const Scratch shared;
  const auto alice = env("alice");
  const auto bob = env("bob");
  alice->file_server().add_directory("", shared.path());
  alice->file_server().accept_uploads("", shared.path());
  bob->upload_file(scratch.write("up", "cargo"), "askbus://alice/files/");
  bob->fetch_file("askbus://alice/files/up", scratch / "down");
  EXPECT_EQ(scratch.read("down"), "cargo");
}

TEST_F(Permits, AKeyJoinsOnlyTheServicesAndTopicsThatItWasGiven) {
  start_broker(
      {all("alice"), {.key = pub("bob"), .envs = {"bob"}, .services = {"work"}, .topics = {"price.*", "day.?"}}});
  const auto alice = env("alice");
  const auto bob = host("bob");
  for (const char* topic : {"price.gold", "price.*", "price.g?*", "day.1", "day.?"}) enrol(*bob, "work", topic);
  for (const char* topic : {"salary", "*", "price*", "day.*"})
    EXPECT_THAT([&] { enrol(*bob, "", topic); }, denied("`topics`"));
  EXPECT_THAT([&] { enrol(*bob, "payroll", ""); }, denied(R"(may not join service "payroll")"));

  EXPECT_THAT(alice->select("cluster://default/payroll").identify().get(), testing::IsEmpty());
  for (const char* topic : {"salary", "day.10", "price.gold"}) alice->publish(topic, topic);
  alice->flush().get();
  EXPECT_EQ(ask(*bob, "bob", "heard?"), "price.gold from alice;");
}

TEST_F(Permits, EachPublicationForASubscriberThatIsDeniedIsADeadLetterUntilThatIsMended) {
  start_broker({{.key = pub("alice"), .envs = {"alice"}}, {.key = pub("bob"), .envs = {"bob"}, .topics = {"news"}}});
  const auto alice = env("alice");
  const auto bob = host("bob");
  enrol(*bob, "", "news");
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 10; ++i) alice->publish("news", "lost");
    EXPECT_EQ(alice->flush().get(), 10);
  }
  broker->set_permits({all("alice"), all("bob")});
  do {
    alice->publish("news", "found");
  } while (alice->flush().get() > 0);
  EXPECT_EQ(ask(*bob, "bob", "heard?"), "found from alice;");
}

TEST_F(Permits, OnlyAKeyWithTheRightMayList) {
  start_broker({{.key = pub("alice"), .envs = {"*"}, .list = true},
                {.key = pub("bob"), .envs = {"*"}, .services = {"*"}, .topics = {"*"}}});
  const auto bob = host("bob");
  enrol(*bob, "work", "price.*");
  EXPECT_THAT([&] { bob->list().get(); }, denied("may not list"));

  const Census census = env("alice")->list().get();
  EXPECT_THAT(census.envs, ElementsAre("alice", "bob"));
  EXPECT_THAT(census.services, ElementsAre(testing::Pair("work", ElementsAre(bob->setup_endpoint_ref("/user/host")))));
  EXPECT_THAT(census.topics, ElementsAre(testing::Pair("price.*", ElementsAre("bob"))));
}

TEST_F(Permits, NothingMoreGoesToOrFromAKeyThatIsRemovedUntilItIsBack) {
  start_broker({all("alice"), all("bob")});
  const auto alice = host("alice");
  const auto bob = host("bob");
  const auto to_bob = alice->setup_endpoint_ref("askbus://bob/user/host");
  const auto to_alice = bob->setup_endpoint_ref("askbus://alice/user/host");

  broker->set_permits({all("alice")});
  to_bob.send("secret");
  to_alice.send("forgery");
  EXPECT_EQ(alice->flush().get(), 1);
  EXPECT_EQ(bob->flush().get(), 1);
  EXPECT_THAT([&] { ask(*bob, "alice"); }, denied("no permit"));
  EXPECT_EQ(ask(*alice, "alice", "heard?") + ask(*bob, "bob", "heard?"), "");

  broker->set_permits({all("alice"), all("bob")});
  EXPECT_EQ(alice->wait_for_endpoint("askbus://bob/user/host", 60s), to_bob);
}

TEST_F(Permits, ASessionEndsWhenItsOpenerLosesThatRightThoughTheOtherSideHasIt) {
  start_broker({all("alice"), all("bob")});
  const auto alice = host("alice");
  const auto bob = host("bob");
  testkit::Probe<> probe(*bob);
  const auto to_bob = alice->setup_endpoint_ref("askbus://bob/user/host");
  probe.watch(bob->setup_endpoint_ref("askbus://alice/user/host"));
  bob->flush().get();

  broker->set_permits({{.key = pub("alice"), .envs = {"alice"}}, all("bob")});
  EXPECT_THAT(probe.expect_terminated(60s).text, HasSubstr("`talk_to`"));
  EXPECT_THAT([&] { to_bob.ask("still there?").get(); }, denied("`talk_to`"));
}

TEST_F(Permits, ABrokersDenialLeavesAPermittedDirectLinkAlone) {
  start_broker({all("alice"), {.key = pub("bob"), .envs = {"bob"}}});
  RpcEnv alice({.name = "alice",
                .listen = "127.0.0.1:0",
                .brokers = {broker->address()},
                .keys = {key("alice"), {pub("broker")}, {all("bob")}}});
  const RpcEnv bob(
      {.name = "bob", .brokers = {broker->address()}, .keys = {key("bob"), {pub("broker")}, {all("alice")}}});
  alice.setup_endpoint<Host>("host");
  enrol(alice, "work", "");
  EXPECT_EQ(bob.select("cluster://default/work").ask("who am I?").get(), "bob");
}

TEST_F(Permits, AMemberThatLosesItsRightIsExpelled) {
  start_broker({all("alice"), all("bob")});
  const auto alice = env("alice");
  const auto bob = host("bob");
  enrol(*bob, "work", "");
  const Selection service = alice->select("cluster://default/work");
  const auto members = service.identify().get();
  ASSERT_THAT(members, testing::SizeIs(1));

  broker->set_permits({all("alice"), {.key = pub("bob"), .envs = {"bob"}}});
  EXPECT_THAT(service.next_change(members).get(), testing::IsEmpty());
  EXPECT_EQ(ask(*alice, "bob"), "alice");
}

TEST_F(Permits, ThoseThatCannotBeReadLeaveTheOldOnesInForce) {
  start_broker({all("alice")});
  EXPECT_THROW(broker->set_permits({all("bob"), all("nobody")}), Error);
  EXPECT_EQ(env("alice")->name(), "alice");
  EXPECT_THAT([&] { return env("bob"); }, denied("no permit"));
}

/// A link under a real key that writes whatever frames it likes.
class Impostor {
 public:
  Impostor(const std::string& address, const std::string& secret_file, const std::string& server_file) {
    const std::string secret = read_secret_key(secret_file);
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::rcvtimeo, 60'000);
    socket_.set(zmq::sockopt::curve_secretkey, secret);
    socket_.set(zmq::sockopt::curve_publickey, public_key_of(secret));
    socket_.set(zmq::sockopt::curve_serverkey, read_public_key(server_file));
    socket_.connect("tcp://" + address);
  }

  /// Returns the next frame that is not a ping.
  wire::Frame say(const wire::Header& header) {
    socket_.send(zmq::buffer(wire::encode_frame(header).view()));
    while (socket_.recv(answer_)) {
      const wire::Frame frame = wire::decode_frame(answer_.to_string_view());
      if (frame.as<wire::Ping>() == nullptr) return frame;
    }
    throw std::runtime_error("there was no answer");
  }

  std::string rejection_of(const wire::Header& header) {
    const wire::Frame frame = say(header);
    return frame.as<wire::Reject>() != nullptr ? std::string(frame.as<wire::Reject>()->code) : "none";
  }

 private:
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  zmq::message_t answer_;
};

TEST_F(Permits, NoEnvCanPoseAsAnotherOrClaimAnotherKeysName) {
  start_broker({all("alice"), all("mallory")});
  const auto alice = host("alice");
  const std::uint64_t incarnation = alice->id().incarnation;
  Impostor mallory(broker->address(), key("mallory"), pub("broker"));
  const wire::Hello hello{.name = "mallory", .incarnation = 7, .timeout_ms = 60'000};
  const auto open = [&](std::string_view from, std::string_view principal) {
    return wire::SessionHeader{.from = from,
                               .from_incarnation = 7,
                               .to = "alice",
                               .to_incarnation = incarnation,
                               .principal = principal,
                               .token = 1,
                               .flags = wire::SessionHeader::probe};
  };

  for (const auto& forged : {open("bob", "mallory"), open("mallory", "alice"), open("mallory", "")}) {
    ASSERT_EQ(mallory.rejection_of(hello), "none");
    EXPECT_EQ(mallory.rejection_of(forged), "denied");
  }
  // Refs tell an env's incarnation, which would otherwise pass for the same env dialling again.
  EXPECT_EQ(mallory.rejection_of(wire::Hello{.name = "alice", .incarnation = incarnation, .timeout_ms = 60'000}),
            "name_taken");
  ASSERT_EQ(mallory.rejection_of(hello), "none");
  EXPECT_NE(mallory.say(open("mallory", "mallory")).as<wire::SessionHeader>(), nullptr);
}

TEST_F(Permits, AllIsEverythingButTheTap) {
  start_broker({all("alice"), {.key = pub("bob"), .tap = true}});
  const wire::Hello hello{.role = wire::Role::tap, .name = "tap", .incarnation = 7, .timeout_ms = 60'000};
  EXPECT_EQ(Impostor(broker->address(), key("alice"), pub("broker")).rejection_of(hello), "denied");
  EXPECT_EQ(Impostor(broker->address(), key("bob"), pub("broker")).rejection_of(hello), "none");
}

class KeyedDirectLink : public WithKeys {
 protected:
  void listen(const std::string& name, std::vector<Permit> permits) {
    server.emplace(EnvOptions{.name = name,
                              .listen = "127.0.0.1:0",
                              .keys = {.secret = key("alice"), .permits = std::move(permits)},
                              .log = no_log});
    server->setup_endpoint<Host>("host");
  }

  [[nodiscard]] std::unique_ptr<RpcEnv> client(const std::string& as) const {
    const std::vector<Permit> servers{{.key = pub("broker"), .envs = {"*"}}, {.key = pub("alice"), .envs = {"shop"}}};
    auto env = std::make_unique<RpcEnv>(
        EnvOptions{.name = as, .keys = {.secret = key(as), .permits = servers}, .log = no_log});
    env->setup_endpoint<Host>("host");
    return env;
  }

  std::string ask_server(RpcEnv& from) const {
    return from.setup_endpoint_ref(server->address(), "host").ask("who am I?").get();
  }

  std::optional<RpcEnv> server;
};

TEST_F(KeyedDirectLink, BothEndsKnowTheOthersKeyByName) {
  listen("shop", {{.key = pub("bob"), .envs = {"bob"}, .talk_to = {"shop"}}});
  const auto bob = client("bob");
  EXPECT_EQ(ask_server(*bob), "bob");
  EXPECT_EQ(ask(*server, "bob"), "alice");
}

TEST_F(KeyedDirectLink, TheListenerDeniesAKeyThatIsNotListedOrMayNotTalkToIt) {
  listen("shop", {{.key = pub("bob"), .envs = {"bob"}, .talk_to = {"other"}}});
  EXPECT_THAT([&] { ask_server(*client("mallory")); }, denied("no permit"));
  EXPECT_THAT([&] { ask_server(*client("bob")); }, denied(R"(may not talk to env "shop")"));
}

TEST_F(KeyedDirectLink, TheDiallerDeniesAListenerWhoseKeyMayNotHaveItsName) {
  listen("bank", {all("bob")});
  EXPECT_THAT([&] { ask_server(*client("bob")); }, denied(R"(key "alice" may not take the env name "bank")"));
}

TEST_F(KeyedDirectLink, AKeyThatHasAllItsSessionsIsRefusedAndOthersAreNot) {
  server.emplace(EnvOptions{.name = "shop",
                            .listen = "127.0.0.1:0",
                            .keys = {.secret = key("alice"), .permits = {all("bob"), all("mallory")}},
                            .max_sessions = 2,
                            .log = no_log});
  server->setup_endpoint<Host>("host");
  std::array greedy{client("mallory"), client("mallory"), client("mallory")};
  EXPECT_EQ(ask_server(*greedy[0]), "mallory");
  EXPECT_EQ(ask_server(*greedy[1]), "mallory");
  EXPECT_THAT([&] { ask_server(*greedy[2]); }, testing::Throws<Error>(is_error(ErrorCode::overloaded, "max_sessions")));
  EXPECT_EQ(ask_server(*client("bob")), "bob");

  greedy[0] = nullptr;
  EXPECT_EQ(ask_server(*greedy[2]), "mallory");
}

}  // namespace
}  // namespace askbus::test::keys_test
