// What an env takes from its process: variables and signals.
#include <csignal>
#include <thread>

#include "support/errors.hpp"
#include "support/routes.hpp"

namespace askbus::test::process_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

class FromEnvironment : public testing::Test {
 protected:
  void SetUp() override { TearDown(); }

  void TearDown() override {
    for (const char* name : {"ASKBUS_BROKER", "ASKBUS_KEY", "ASKBUS_SERVER_KEY"}) unsetenv(name);
  }
};

TEST_F(FromEnvironment, ReadsTheVariablesOfTheCommandLineAsPeopleTypeThem) {
  EXPECT_THAT(EnvOptions::from_environment().brokers, ElementsAre(default_broker_address));
  setenv("ASKBUS_BROKER", " a:1, b:2\r\n", 1);
  setenv("ASKBUS_KEY", "me.key", 1);
  setenv("ASKBUS_SERVER_KEY", "broker.pub", 1);
  const EnvOptions options = EnvOptions::from_environment();
  EXPECT_THAT(options.brokers, ElementsAre("a:1", "b:2"));
  EXPECT_EQ(options.keys.secret, "me.key");
  EXPECT_THAT(options.keys.brokers, ElementsAre("broker.pub"));
  setenv("ASKBUS_BROKER", "a:1;b:2", 1);
  EXPECT_TRUE(throws(&EnvOptions::from_environment, ErrorCode::invalid_argument, {"ASKBUS_BROKER", "a:1;b:2"}));
}

bool is_trapped(int signal) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

struct Slow : RpcEndpoint {
  using Handles = Messages<std::string>;

  void receive_and_reply(const std::string& text, const Responder<std::string>& responder) {
    if (text == "now") return responder.reply(text);
    schedule_repeating(10ms, [this, text, responder] {
      if (!is_trapped(SIGTERM) && was_trapped.exchange(false)) responder.reply(text);
    });
  }

  static inline std::atomic<bool> was_trapped = false;
};

TEST(RunUntilSignal, TakesASignalOnAnyThreadAndFinishesWhatIsUnanswered) {
  RpcEnv env({.shutdown_timeout = 10min});
  const RpcEndpointRef slow = env.setup_endpoint<Slow>("slow");
  const auto later = slow.with_timeout(10min).ask("later");
  slow.ask("now").get();
  const std::jthread other([] {
    while (!is_trapped(SIGTERM)) std::this_thread::yield();
    Slow::was_trapped = true;
    raise(SIGTERM);
  });
  EXPECT_EQ(env.run_until_signal(), 0);
  EXPECT_EQ(later.get(), "later");
}

TEST(RunUntilSignal, AlsoReturnsAfterAShutdown) {
  RpcEnv env;
  const std::jthread other([&env] { env.shutdown(); });
  EXPECT_EQ(env.run_until_signal(), 0);
  EXPECT_FALSE(is_trapped(SIGTERM));
}

}  // namespace
}  // namespace askbus::test::process_test
