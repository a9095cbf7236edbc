// The example that serves a model, with each part a process of its own, under load and faults.
#include <csignal>
#include <list>

#include "../../client/examples/model/messages.hpp"
#include "support/errors.hpp"
#include "support/figure.hpp"
#include "support/routes.hpp"
#include "system/programs.hpp"

namespace askbus::test::model_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

std::string token(const std::string& prompt, int index) { return prompt + "-" + std::to_string(index); }

/// Reads on from token `first`, and returns the number of the one after the last.
int read_in_order(Stream<std::string>& tokens, const std::string& prompt, int first = 0) {
  for (const std::string& each : tokens) {
    if (each != token(prompt, first++)) throw std::runtime_error("out of order: " + each);
  }
  return first;
}

struct Setting {
  std::string name;
  bool shortcuts;
  Words worker = {program("model-worker")};
  Words client = {program("model-client")};

  friend std::ostream& operator<<(std::ostream& out, const Setting& setting) { return out << setting.name; }
};

std::vector<Setting> settings() {
  std::vector<Setting> all{{"brokered", false}, {"shortcuts", true}};
#ifdef PYTHON
  const Words python{"env", "PYTHONPATH=" PYTHONPATH, PYTHON, "-B"};
  all.push_back({"python", true, python + Words{"client/examples/model/worker.py"},
                 python + Words{"client/examples/model/client.py"}});
#endif
  return all;
}

class Model : public testing::TestWithParam<Setting> {
 protected:
  /// Threads that read one short stream after another, and expect each to be whole.
  class Load {
   public:
    explicit Load(const Selection& model) {
      while (threads_.size() < 4) {
        threads_.emplace_back([this, model](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
            EXPECT_NO_THROW({
              Stream<std::string> tokens = model.ask<Generate>("load", 20, 2).get();
              EXPECT_EQ(read_in_order(tokens, "load"), 20);
            });
            ++streams_;
            streams_.notify_all();
          }
        });
      }
    }

    /// Waits for some more to end.
    void goes_on() {
      const int enough = streams_ + 12;
      for (int count = streams_; count < enough; count = streams_) streams_.wait(count);
    }

   private:
    std::atomic<int> streams_ = 0;
    std::vector<std::jthread> threads_;
  };

  void TearDown() override {
    for (const Process& each : processes) EXPECT_THAT(each.err(), testing::Not(HasSubstr("Sanitizer")));
  }

  Process& start(const Words& command) { return processes.emplace_back(command, Words{"ASKBUS_BROKER=" + address}); }

  Process& serve(const Words& command) {
    Process& process = start(command);
    process.ready();
    return process;
  }

  Process& start_worker() { return serve(GetParam().worker + Words{"8"}); }
  Process& start_client(const Words& arguments) { return start(GetParam().client + arguments); }

  static Words broker_at(const std::string& address) {
    return Words{program("askbus-broker"), "--listen", address} +
           (GetParam().shortcuts ? Words() : Words{"--no-shortcuts"});
  }

  Selection as(const std::string& tenant) {
    return env.select("cluster://default/model").with_header("tenant", tenant).with_timeout(Process::patience);
  }

  std::optional<Process> broker{std::in_place, broker_at("127.0.0.1:0")};
  const std::string address = broker->ready();
  std::list<Process> processes;
  Process& gateway = serve({program("model-gateway"), "acme", "busy"});
  RpcEnv env{{.brokers = {address}, .log = no_log}};
};

INSTANTIATE_TEST_SUITE_P(, Model, testing::ValuesIn(settings()), testing::PrintToStringParamName());

TEST_P(Model, StreamsTokensToATenantAndRefusesAStranger) {
  Process& worker = start_worker();
  EXPECT_EQ(finish(start_client({"acme", "hi", "3", "1"})), printed("hi-0\nhi-1\nhi-2\n"));
  EXPECT_EQ(worker.next_line(), "acme complete");
  EXPECT_THAT(finish(start_client({"evil", "hi", "3", "1"})), fails(1, "unknown_tenant"));
}

TEST_P(Model, AClientThatLeavesStopsItsWorker) {
  Process& worker = start_worker();
  Load load(as("busy"));
  for (int round = 0; round < short_or_full(3, 20); ++round) {
    load.goes_on();
    Stream<std::string> tokens = as("acme").ask<Generate>("long", 1'000'000, 20).get();
    EXPECT_EQ(tokens.next().get(), "long-0");
    const TimePoint left = std::chrono::steady_clock::now();
    tokens = {};
    EXPECT_EQ(line_with(worker, "acme"), "acme cancelled");
    figure("until the worker has stopped", std::chrono::steady_clock::now() - left, 50ms);
  }

  Process& killed = start_client({"acme", "long", "1000000", "20"});
  killed.next_line();
  killed.signal(SIGKILL);
  EXPECT_EQ(line_with(worker, "acme"), "acme cancelled");
}

TEST_P(Model, AClientThatStallsHoldsUpNobodyAndLosesNothing) {
  constexpr int many = sanitized ? 20'000 : 300'000;
  Process& worker = start_worker();
  Stream<std::string> stalled = as("acme").ask<Generate>("flood", many, 0).get();
  EXPECT_EQ(stalled.next().get(), "flood-0");
  Load(as("busy")).goes_on();
  EXPECT_THAT(worker.out(), testing::Not(HasSubstr("acme")));
  EXPECT_EQ(read_in_order(stalled, "flood", 1), many);
}

TEST_P(Model, EveryStreamIsWholeWhileWorkersAreReplacedAndTheBrokerIsKilled) {
  std::deque<Process*> workers{&start_worker(), &start_worker()};
  Load load(as("busy"));
  for (int round = 0; round < 3; ++round) {
    Stream<std::string> tokens = as("acme").ask<Generate>("long", 100, 3).get();
    if (round == 1) {
      broker.reset();
      broker.emplace(broker_at(address)).ready();
    }
    load.goes_on();
    workers.push_back(&start_worker());
    Stream<std::string> later = as("acme").ask<Generate>("later", 100, 3).get();
    workers.front()->signal(SIGTERM);
    EXPECT_EQ(read_in_order(tokens, "long"), 100);
    EXPECT_EQ(read_in_order(later, "later"), 100);
    EXPECT_EQ(workers.front()->wait(), 0) << workers.front()->err();
    workers.pop_front();
  }
  load.goes_on();
}

TEST_P(Model, AGatewayThatIsReplacedFinishesTheStreamsThatPassThroughIt) {
  start_worker();
  Stream<std::string> tokens = as("acme").ask<Generate>("long", 100, 3).get();
  gateway.signal(SIGTERM);
  EXPECT_EQ(read_in_order(tokens, "long"), 100);
  EXPECT_EQ(gateway.wait(), 0);
}

TEST_P(Model, TheStreamsOfAWorkerThatIsKilledEndInAnError) {
  const Process& worker = start_worker();
  Process& client = start_client({"acme", "long", "1000000", "5"});
  Stream<std::string> tokens = as("acme").ask<Generate>("long", 1'000'000, 5).get();
  client.next_line();
  worker.signal(SIGKILL);
  EXPECT_TRUE(throws([&] { return read_in_order(tokens, "long"); }, ErrorCode::unreachable, {"broke off"}));
  EXPECT_EQ(client.wait(), 1);
  EXPECT_THAT(client.err(), HasSubstr("the stream broke off"));
}

TEST_P(Model, TheCommandLinePrintsItemsAndTheTapShowsThemUnderTheirAskWithoutSecrets) {
  start_worker();
  const std::string cli = program("askbus");
  Process& plain = serve({cli, "tap", "--json", "--type", "model.*"});
  Process& frank = serve({cli, "tap", "--headers", "--kind", "ask", "--type", "model.*"});
  Stream<std::string> tokens = as("acme").with_header("token", "s3cret\x1b[2J").ask<Generate>("hi", 1, 0).get();
  EXPECT_EQ(read_in_order(tokens, "hi"), 1);

  const std::string ask = line_with(plain, R"("kind":"ask")");
  EXPECT_THAT(ask, HasSubstr(R"("headers":{"tenant":null,"token":null})"));
  const std::size_t id = ask.find(R"("type":"model.Generate","id":)");
  const std::string type_and_id = ask.substr(id, ask.find(R"(,"bytes")") - id);
  const std::string to_us = R"("to":"askbus://)" + env.name() + "\",";
  EXPECT_THAT(line_with(plain, to_us), HasSubstr(R"("kind":"reply")"));
  EXPECT_THAT(line_with(plain, to_us),
              testing::AllOf(HasSubstr(R"("kind":"item")"), HasSubstr(type_and_id), HasSubstr(R"("body":"hi-0")")));
  EXPECT_THAT(line_with(plain, to_us), HasSubstr(R"("kind":"end")"));
  EXPECT_THAT(frank.next_line(), HasSubstr(R"(headers {"tenant":"acme","token":"s3cret\u001b[2J"})"));

  EXPECT_EQ(finish(start({cli, "ask", "cluster://default/workers", "model.Generate",
                          R"({"prompt":"p","tokens":2,"milliseconds_each":0})"})),
            printed("\"p-0\"\n\"p-1\"\n"));
  EXPECT_THAT(finish(start({cli, "ls"})).out, HasSubstr("milliseconds_each: integer} -> stream of string"));
}

}  // namespace
}  // namespace askbus::test::model_test
