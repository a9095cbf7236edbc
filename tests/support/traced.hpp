// An endpoint that writes its life into a journal, and the fixtures that lifecycle tests share.
#pragma once

#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include <condition_variable>
#include <functional>
#include <mutex>

#include "support/routes.hpp"
#include "text.hpp"

namespace askbus::test::inline tracing {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;
using testkit::expect_error;
using testkit::Probe;

MATCHER_P2(is_error, code, text, "") {
  *result_listener << arg.code() << ": " << arg.what();
  return arg.code() == code && std::string_view(arg.what()).find(text) != std::string_view::npos;
}

inline auto throws_error(ErrorCode code, const std::string& text) {
  return testing::Throws<Error>(is_error(code, text));
}

/// What endpoints did, in order. Any thread may call it.
class Journal {
 public:
  using Lines = std::vector<std::string>;

  void note(std::string line) {
    const std::scoped_lock lock(mutex_);
    lines_.push_back(std::move(line));
    changed_.notify_all();
  }

  /// The lines since the last take().
  Lines take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(lines_, {});
  }

  void wait_for(const std::string& line) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return std::ranges::find(lines_, line) != lines_.end(); });
  }

  /// Blocks the caller until release().
  void hold() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return released_; });
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    released_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Lines lines_;
  bool released_ = false;
};

/// It is noted. The text "hold" also blocks the handler until Journal::release().
struct Note {
  std::string text;
  ASKBUS_MESSAGE("traced.Note", text);
};

/// How many times this object has been asked it.
struct Count {
  using Reply = int;
  ASKBUS_MESSAGE("traced.Count");
};

/// The handler throws a std::runtime_error.
struct Crash {
  using Reply = void;
  ASKBUS_MESSAGE("traced.Crash");
};

/// The handler is suspended for so long.
struct Nap {
  Duration time;
  using Reply = void;
  ASKBUS_MESSAGE("traced.Nap", time);
};

struct Traced;
using Action = std::function<void(Traced&)>;

struct Perform {
  Action action;
  using Reply = void;
};

/// What a Traced does besides taking notes.
struct Script {
  std::map<std::string, Action> in = {};  ///< By the name of the hook, or "constructor".
  bool keeps_children = false;            ///< Its pre_restart and post_restart do not call the usual ones.
};

struct Traced : RpcEndpoint {
  using Handles = Messages<Note, Count, Crash, Nap, Perform>;

  explicit Traced(Journal& journal, Script script = {}) : journal(journal), script(std::move(script)) {
    play("constructor");
  }
  ~Traced() override { note("destructor"); }

  void on_start() { play("on_start"); }
  void on_stop() { play("on_stop"); }
  void on_error(const std::exception& cause) { play("on_error", concat("(", cause.what(), ")")); }
  void on_terminated(const Terminated& watched) { play("on_terminated", concat("(", watched.ref.name(), ")")); }

  void pre_restart(const std::exception& cause, std::string_view type) {
    play("pre_restart", concat("(", cause.what(), ", ", type, ")"));
    if (!script.keeps_children) RpcEndpoint::pre_restart(cause, type);
  }

  void post_restart(const std::exception& cause) {
    play("post_restart", concat("(", cause.what(), ")"));
    if (!script.keeps_children) RpcEndpoint::post_restart(cause);
  }

  void receive(const Note& message) {
    note(message.text);
    if (message.text != "hold") return;
    journal.hold();
    note("released");
  }

  int receive_and_reply(Count /*count*/) { return ++count; }
  [[noreturn]] static void receive_and_reply(Crash /*crash*/) { throw std::runtime_error("boom"); }
  void receive_and_reply(const Perform& perform) { perform.action(*this); }

  Task<> receive_and_reply(Nap nap) {
    co_await delay(nap.time);
    note("woke");
  }

  RpcEndpointRef add(EndpointOptions options, Script its_script = {}) {
    return spawn<Traced>(std::move(options), std::ref(journal), std::move(its_script));
  }

  void note(std::string_view what) const { journal.note(concat(self().name(), " ", what)); }

  void play(const std::string& hook, const std::string& arguments = {}) {
    note(hook + arguments);
    if (script.in.contains(hook)) script.in.at(hook)(*this);
  }

  Journal& journal;
  Script script;
  int count = 0;
};

/// Runs `action` in the turn of a Traced in this process, and waits for that.
inline void in_turn_of(const RpcEndpointRef& traced, Action action) { traced.ask(Perform{std::move(action)}).get(); }

inline RpcEndpointRef add_child(const RpcEndpointRef& parent, EndpointOptions options, Script script = {}) {
  RpcEndpointRef child;
  in_turn_of(parent, [&](Traced& traced) { child = traced.add(options, script); });
  return child;
}

inline Script throwing_in(const std::string& hook) {
  return {.in = {{hook, [](Traced&) { throw std::runtime_error("bad hook"); }}}};
}

/// One env that is stepped by hand.
class Stepped : public testing::Test {
 protected:
  RpcEndpointRef add(EndpointOptions options, Script script = {}) {
    return env.setup_endpoint<Traced>(std::move(options), std::ref(journal), std::move(script));
  }

  /// Runs the env, and gives what has been noted since the last time.
  Journal::Lines story() {
    env.run();
    return journal.take();
  }

  bool exists(std::string_view path) { return !env.select(path).identify().get().empty(); }

  Journal journal;
  testkit::CapturedLog log;
  testkit::TestEnv env{{.name = "test", .log = log.sink()}};
};

/// Traced endpoints in the server, on real threads.
class TracedRoutes : public Routes {
 protected:
  void TearDown() override {
    journal.release();
    stop();
  }

  /// Returns the client's ref.
  RpcEndpointRef add(EndpointOptions options, Script script = {}) {
    return serve<Traced>(std::move(options), std::ref(journal), std::move(script));
  }

  RpcEndpointRef in_server(const RpcEndpointRef& ref) { return server().setup_endpoint_ref(ref.path()); }
  RpcEndpointRef in_client(const RpcEndpointRef& ref) { return client().setup_endpoint_ref(uri(ref.path())); }

  /// Blocks the endpoint in a handler until journal.release(), and empties the journal.
  void hold(const RpcEndpointRef& ref) {
    ref.send(Note{"hold"});
    journal.wait_for(ref.name() + " hold");
    journal.take();
  }

  /// Waits until what the client has sent is in inboxes.
  void flush() { client().flush().get(); }

  Journal journal;
};

}  // namespace askbus::test::inline tracing
