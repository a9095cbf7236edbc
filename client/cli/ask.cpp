#include <askbus/rpc_env.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "json/json.hpp"

namespace askbus::cli {

void run(const Ask& command) {
  RpcEnv env(command.env);
  env.on_dead_letter([](const DeadLetter&) {});  // The ask's own error says the same.
  const RawMessage reply = env.select(command.uri).ask(RawMessage{command.type, command.body}).get();
  print_line(to_json(reply.bytes));
  flush_output();
}

}  // namespace askbus::cli
