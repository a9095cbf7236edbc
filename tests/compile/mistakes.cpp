// Mistakes that must not compile. Each has types of its own, since a compiler reports a template only once.
#include <askbus/askbus.hpp>

#include <map>

using namespace askbus;

extern RpcEnv env;
extern RpcEndpointRef ref;

struct Note {
  std::string text;
  ASKBUS_MESSAGE("test.Note", text);
};

struct Add {
  int left;
  int right;
  using Reply = int;
  ASKBUS_MESSAGE("test.Add", left, right);
};

void calls() {
  ref.send(Note{"fine"});
  ref.ask<Add>(1, 2);

  // error: this message has no Reply, so it cannot be asked. Add `using Reply = ...;` to it, or use send()
  ref.ask(Note{});

  // error: ask<M>(...) takes exactly M's fields, in order
  ref.ask<Add>(1);

  // error: a message is a struct or a string
  ref.send(42);

  // error: a callback cannot be a coroutine
  ref.ask<Add>(1, 2).then([](Result<int>) -> Task<> { co_return; });
}

namespace vendor {

struct Opaque {
  int value;
};

struct Point {
  int x;
  int y;
};

}  // namespace vendor

// error: list every member in ASKBUS_ADAPT
ASKBUS_ADAPT(vendor::Point, x);

struct WithAForeignField {
  vendor::Opaque opaque;
  ASKBUS_MESSAGE("test.WithAForeignField", opaque);
};

void foreign_types() {
  // error: Put ASKBUS_FIELDS(a, b) inside it, or if it is not yours, write ASKBUS_ADAPT(Type, a, b)
  ref.send(WithAForeignField());

  RawMessage::from(vendor::Point());

  ref.as<Messages<Note>>().send(Note());

  // error: this type is not in the Typed's Messages<...>
  ref.as<Messages<Note>>().ask<Add>(1, 2);

  // error: an Array holds integers, floats or doubles
  const Array<bool> flags;
}

namespace members {

struct OneLeftOut {
  int listed;
  int forgotten;
  // error: list_every_member_in_the_macro
  ASKBUS_MESSAGE("test.OneLeftOut", listed);
};

struct OneLeftOutOfNested {
  int listed;
  int forgotten;
  // error: list_every_member_in_the_macro
  ASKBUS_FIELDS(listed);
};

struct AllLeftOut {
  int forgotten;
  // error: list every member in ASKBUS_MESSAGE or ASKBUS_FIELDS
  ASKBUS_MESSAGE("test.AllLeftOut");
};

template <class T>
struct LeftOutOfTemplate {
  T listed;
  T forgotten;
  // error: list_every_member_in_the_macro
  ASKBUS_MESSAGE("test.LeftOutOfTemplate", listed);
};

struct AddedByDeriving : Note {
  int forgotten;
};

struct Nameless {
  ASKBUS_MESSAGE("");
};

void use() {
  ref.send(LeftOutOfTemplate<int>{});

  // error: a struct cannot inherit ASKBUS_MESSAGE or ASKBUS_FIELDS
  ref.send(AddedByDeriving{});

  // error: a message's type name must be from 1 to 255 bytes long
  ref.send(Nameless{});
}

}  // namespace members

namespace fields {

template <class T>
struct Holds {
  T value;
  ASKBUS_MESSAGE("test.Holds", value);
};

struct AnswersWithView {
  using Reply = std::u8string_view;
  ASKBUS_MESSAGE("test.AnswersWithView");
};

void use(const std::string& text) {
  ref.send(Holds<std::map<int, std::string>>{});

  // error: a view or raw pointer cannot be a field; use std::string or std::vector
  ref.send(Holds<std::string_view>{});

  // error: a view or raw pointer cannot be a field
  ref.send(Holds<std::span<int>>{});

  // error: a view or raw pointer cannot be a field
  ref.send(Holds<const char*>{});

  // error: a view or raw pointer cannot be a field
  ref.send(Holds<std::vector<std::optional<Note*>>>{});

  // error: a view or raw pointer cannot be a field
  ref.send(Holds<msgpack::object>{});

  // error: a view or raw pointer cannot be a field
  ref.ask(AnswersWithView{});

  // error: needs a default constructor, and cannot have a reference as a field
  ref.send(Holds<const std::string&>{text});

  // error: msgpack has no float wider than a double
  ref.send(Holds<long double>{});
}

}  // namespace fields

namespace handlers {

struct NoReceive : RpcEndpoint {
  using Handles = Messages<Note>;
};

struct PrivateReceive : RpcEndpoint {
  using Handles = Messages<Note>;

 private:
  void receive(Note);
};

struct ReceivesAnAsk : RpcEndpoint {
  using Handles = Messages<Add>;
  void receive(Add);
};

struct ReceiveReturns : RpcEndpoint {
  using Handles = Messages<Note>;
  int receive(Note);
};

struct WrongReply : RpcEndpoint {
  using Handles = Messages<Add>;
  std::string receive_and_reply(Add);
};

struct AnswersTwoWays : RpcEndpoint {
  using Handles = Messages<Add>;
  int receive_and_reply(Add);
  void receive_and_reply(Add, Responder<int>);
};

struct ResponderAndReturn : RpcEndpoint {
  using Handles = Messages<Add>;
  int receive_and_reply(Add, Responder<int>);
};

struct AnotherNote {
  ASKBUS_MESSAGE("test.Note");
};

struct SameNameTwice : RpcEndpoint {
  using Handles = Messages<Note, AnotherNote>;
  void receive(Note);
  void receive(AnotherNote);
};

struct NeedsReference : RpcEndpoint {
  explicit NeedsReference(int&);
};

struct NotAnEndpoint {};

void use(int number) {
  // error: a type in Handles has no handler. Write a public `void receive(M)`
  env.setup_endpoint<NoReceive>("a");

  // error: a type in Handles has no handler. Write a public `void receive(M)`
  env.setup_endpoint<PrivateReceive>("a");

  // error: has a Reply and no handler. Write a public `M::Reply receive_and_reply(M)`
  env.setup_endpoint<ReceivesAnAsk>("a");

  // error: receive must return void or Task<>. To answer, write receive_and_reply
  env.setup_endpoint<ReceiveReturns>("a");

  // error: receive_and_reply(M) must return M::Reply or Task<M::Reply>
  env.setup_endpoint<WrongReply>("a");

  // error: write receive_and_reply with a Responder or without one, not both
  env.setup_endpoint<AnswersTwoWays>("a");

  // error: receive_and_reply(M, Responder<M::Reply>) must return void
  env.setup_endpoint<ResponderAndReturn>("a");

  // error: two types in Handles have the same type name
  env.setup_endpoint<SameNameTwice>("a");

  // error: They are stored by value, so pass a reference as std::ref(x)
  env.setup_endpoint<NeedsReference>("a", number);

  // error: an endpoint must derive publicly from askbus::RpcEndpoint
  env.setup_endpoint<NotAnEndpoint>("a");
}

}  // namespace handlers

namespace hooks {

class PrivateStart : public RpcEndpoint {
  void on_start();
};

struct ProtectedStop : RpcEndpoint {
 protected:
  void on_stop();
};

struct StartReturns : RpcEndpoint {
  bool on_start();
};

struct StopSuspends : RpcEndpoint {
  Task<> on_stop();
};

struct WrongError : RpcEndpoint {
  void on_error(std::exception_ptr);
};

struct WrongPreRestart : RpcEndpoint {
  void pre_restart(const std::exception&);
};

struct WrongPostRestart : RpcEndpoint {
  void post_restart();
};

struct WrongTerminated : RpcEndpoint {
  void on_terminated(Terminated&);
};

struct WrongConnected : RpcEndpoint {
  void on_connected(std::string);
};

struct WrongDisconnected : RpcEndpoint {
  void on_disconnected();
};

struct WrongNetworkError : RpcEndpoint {
  void on_network_error(const EnvId&);
};

void use() {
  // error: this hook must be public, and be `void on_start()` or `Task<> on_start()`
  env.setup_endpoint<PrivateStart>("a");

  // error: this hook must be public, and be `void on_stop()`
  env.setup_endpoint<ProtectedStop>("a");

  // error: this hook must be public, and be `void on_start()` or `Task<> on_start()`
  env.setup_endpoint<StartReturns>("a");

  // error: this hook must be public, and be `void on_stop()`
  env.setup_endpoint<StopSuspends>("a");

  // error: this hook must be public, and be `void on_error(const std::exception&)`
  env.setup_endpoint<WrongError>("a");

  // error: this hook must be public, and be `void pre_restart(const std::exception&, std::string_view)`
  env.setup_endpoint<WrongPreRestart>("a");

  // error: this hook must be public, and be `void post_restart(const std::exception&)`
  env.setup_endpoint<WrongPostRestart>("a");

  // error: this hook must be public, and be `void on_terminated(const askbus::Terminated&)`
  env.setup_endpoint<WrongTerminated>("a");

  // error: this hook must be public, and be `void on_connected(const askbus::EnvId&)`
  env.setup_endpoint<WrongConnected>("a");

  // error: this hook must be public, and be `void on_disconnected(const askbus::EnvId&)`
  env.setup_endpoint<WrongDisconnected>("a");

  // error: this hook must be public, and be `void on_network_error(const askbus::Error&)`
  env.setup_endpoint<WrongNetworkError>("a");
}

}  // namespace hooks

struct Coroutines : RpcEndpoint {
  Task<> awaits_something_foreign() {
    // error: a Task can co_await only a Future or a Task
    co_await std::suspend_always();
  }

  void schedules_a_coroutine() {
    // error: a timer's function must return void. To run a coroutine, schedule a message
    schedule_once(Duration(), []() -> Task<> { co_return; });
  }
};
