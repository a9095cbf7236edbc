// An endpoint with 50 message types, each sent or asked once as an object and once encoded. Exits with 1 unless every
// one reaches its own handler.
#include <askbus/askbus.hpp>

#include <iostream>

namespace {

// clang-format off
#define TEN(EACH, tens) \
  EACH(tens##0) EACH(tens##1) EACH(tens##2) EACH(tens##3) EACH(tens##4) \
  EACH(tens##5) EACH(tens##6) EACH(tens##7) EACH(tens##8) EACH(tens##9)
// clang-format on
#define SENT_TYPES(EACH) TEN(EACH, 1) TEN(EACH, 2)
#define ASKED_TYPES(EACH) TEN(EACH, 3) TEN(EACH, 4) TEN(EACH, 5)

#define DEFINE_SENT(n)                            \
  struct Type##n {                                \
    int number;                                   \
    std::string text;                             \
    ASKBUS_MESSAGE("test.Type" #n, number, text); \
  };
#define DEFINE_ASKED(n)                           \
  struct Type##n {                                \
    int number;                                   \
    std::string text;                             \
    using Reply = int;                            \
    ASKBUS_MESSAGE("test.Type" #n, number, text); \
  };
SENT_TYPES(DEFINE_SENT)
ASKED_TYPES(DEFINE_ASKED)

struct Wide : askbus::RpcEndpoint {
#define LIST(n) Type##n,
  using Handles = askbus::Messages<SENT_TYPES(LIST) ASKED_TYPES(LIST) std::string>;

#define RECEIVE(n) \
  void receive(const Type##n& message) { count(message.number == (n)); }
#define REPLY(n) \
  int receive_and_reply(const Type##n& message) { return count(message.number == (n)); }
  SENT_TYPES(RECEIVE)
  ASKED_TYPES(REPLY)

  std::string receive_and_reply(const std::string& /*question*/) const { return std::to_string(hits); }

  int count(bool hit) { return hits += hit ? 1 : 0; }
  int hits = 0;
};

}  // namespace

int main() try {
  askbus::RpcEnv env;
  const askbus::RpcEndpointRef wide = env.setup_endpoint<Wide>("wide");
#define SEND(n) wide.send(Type##n{n, "text"});
#define ASK(n) wide.ask(Type##n{n, "text"}).get();
  SENT_TYPES(SEND)
  ASKED_TYPES(ASK)
  for (int number = 10; number < 60; ++number) {
    const askbus::RawMessage encoded{"test.Type" + std::to_string(number),
                                     askbus::RawMessage::from(Type10{number, "text"}).bytes};
    number < 30 ? wide.send(encoded) : void(wide.ask(encoded).get());
  }
  const std::string hits = wide.ask("how many?").get();
  std::cout << hits << " of 100 messages reached their own handler\n";
  return hits == "100" ? 0 : 1;
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
