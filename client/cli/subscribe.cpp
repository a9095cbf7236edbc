#include <askbus/rpc_env.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "interrupts.hpp"
#include "json/json.hpp"

namespace askbus::cli {
namespace {

struct Begin {
  using Reply = void;
};

class Printer : public RpcEndpoint {
 public:
  using Handles = Messages<Begin, Missed, RawMessage>;

  Printer(const Subscribe* command, std::exception_ptr* failure) : command_(*command), failure_(*failure) {}

  Task<> receive_and_reply(Begin /*begin*/) {
    std::vector<Future<void>> subscriptions;
    subscriptions.reserve(command_.patterns.size());
    for (const std::string& pattern : command_.patterns) subscriptions.push_back(subscribe(pattern));
    for (const Future<void>& each : subscriptions) co_await each;
  }

  static void receive(const Missed& missed) {
    const std::string count = missed.count > 0 ? std::to_string(missed.count) + " " : "";
    note((missed.exact    ? "missed " + count
          : count.empty() ? "may have missed "
                          : "missed at least " + count) +
         "publications to " + missed.topic);
  }

  void receive(const RawMessage& message) {
    if (done_) return;
    try {
      print_line(R"({"topic":)" + to_json(RawMessage::from(std::string(topic())).bytes) + R"(,"type":)" +
                 to_json(RawMessage::from(message.type).bytes) + R"(,"body":)" + to_json(message.bytes) + "}");
      flush_output();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    done_ = failure_ || ++printed_ == command_.count;
    if (done_) env().shutdown();
  }

 private:
  const Subscribe& command_;
  std::exception_ptr& failure_;
  std::uint64_t printed_ = 0;
  bool done_ = false;
};

}  // namespace

void run(const Subscribe& command) {
  Interrupts interrupts;
  std::exception_ptr failure;
  {
    RpcEnv env(command.env);
    env.on_dead_letter([](const DeadLetter&) {});  // Missed tells of them.
    const auto printer = env.setup_endpoint<Printer>({.name = "subscriber", .own_thread = true}, &command, &failure);
    printer.with_timeout(forever).ask(Begin{}).get();
    const std::stop_callback on_interrupt(interrupts.token(), [&env] { env.shutdown(); });
    interrupts.ready(env.name());
    env.await_termination();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace askbus::cli
