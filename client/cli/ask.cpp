#include <askbus/rpc_env.hpp>
#include <askbus/stream.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "json/json.hpp"

namespace askbus::cli {

void run(const Ask& command) {
  RpcEnv env(command.env);
  env.on_dead_letter([](const DeadLetter&) {});  // The ask's own error says the same.
  const Selection whole = env.select(command.uri);
  RawMessage reply =
      (command.key ? whole.with_key(*command.key) : whole).ask(RawMessage{command.type, command.body}).get();
  if (reply.streams.empty() || detail::Reader(reply.bytes).next().kind != detail::Item::Kind::extension) {
    print_line(to_json(reply.bytes));
    return flush_output();
  }

  auto items = std::exchange(reply, {}).as<Stream<RawMessage>>();
  for (;;) {
    const Future<std::optional<RawMessage>> next = items.next();
    if (!next.ready()) flush_output();
    const std::optional<RawMessage> item = next.get();
    if (!item) return flush_output();
    print_line(to_json(item->bytes));
  }
}

}  // namespace askbus::cli
