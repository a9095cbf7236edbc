#include "messages.hpp"

namespace {

struct Dispenser : askbus::RpcEndpoint {
  using Handles = askbus::Messages<Draw, Namesake>;
  Ticket receive_and_reply(Draw draw) { return {++last, std::move(draw.holder)}; }
  static void receive_and_reply(Namesake /*namesake*/) {}
  int last = 7;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void install(askbus::RpcEnv& env) {
  env.setup_endpoint<Dispenser>("dispenser");
}
