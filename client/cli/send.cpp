#include <askbus/rpc_env.hpp>

#include <iostream>
#include <set>

#include "commands.hpp"
#include "console.hpp"
#include "json/json.hpp"

namespace askbus::cli {
namespace {

/// Room for the largest message with every byte of it escaped.
constexpr std::size_t longest_line = 8 * default_max_message_size;

bool is_blank(std::string_view line) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  return line.find_first_not_of(" \t\r") == std::string_view::npos;
}

/// Gives `send` the body of each line of standard input. It stops at a line that cannot be sent, and says why.
std::optional<std::string> send_lines(const std::function<void(std::string)>& send) {
  std::ios::sync_with_stdio(false);
  // NOLINTNEXTLINE(*-avoid-c-arrays): its pages cost nothing until a line needs them
  const auto buffer = std::make_unique_for_overwrite<char[]>(longest_line + 1);
  std::size_t number = 1;
  const auto problem = [&number](const std::string& why) { return "line " + std::to_string(number) + ": " + why; };
  for (; std::cin.getline(buffer.get(), longest_line + 1); ++number) {
    const std::string_view line(buffer.get(), static_cast<std::size_t>(std::cin.gcount()) - (std::cin.eof() ? 0 : 1));
    try {
      if (!is_blank(line)) send(from_json(line));
    } catch (const Error& why) {
      return problem(describe(why));
    }
  }
  if (std::cin.bad()) return problem("cannot read standard input");
  if (!std::cin.eof()) return problem("it is longer than " + std::to_string(longest_line / mib) + " MiB");
  return std::nullopt;
}

struct ListPeers {
  using Reply = std::vector<EnvId>;
};

/// Knows the envs that this one has a session with.
struct Peers : RpcEndpoint {
  using Handles = Messages<ListPeers>;

  void on_connected(const EnvId& peer) { connected.push_back(peer); }
  void on_disconnected(const EnvId& peer) { std::erase(connected, peer); }
  std::vector<EnvId> receive_and_reply(ListPeers /*request*/) const { return connected; }

  std::vector<EnvId> connected;
};

/// A message can be refused until its handler begins, so this waits until all that was sent has left its inbox.
/// It says why, if that did not come to pass within `limit`.
std::optional<std::string> wait_for_handlers(const RpcEnv& env, const RpcEndpointRef& peers, Duration limit) {
  std::vector<Future<RawMessage>> answers;
  for (const EnvId& peer : peers.ask(ListPeers{}).get()) {
    const Selection session = env.select(Uri{peer.name, peer.address, "/system/session"}.to_string());
    answers.push_back(session.with_timeout(limit).ask(RawMessage{"askbus.Drain", "\xc0"}));
  }
  for (const Future<RawMessage>& answer : answers) {
    // Any other error is from an env that has no such endpoint, or that has returned its mail and left.
    const Result<RawMessage> result = answer.result();
    if (!result && result.error().may_have_run()) return describe(result.error());
  }
  return std::nullopt;
}

}  // namespace

void run(const Send& command) {
  std::set<ErrorCode> reasons;
  RpcEnv env(command.env);
  env.on_dead_letter([&](const DeadLetter& letter) {
    if (!reasons.insert(letter.reason).second) return;
    note("dead letter to " + (command.publishes ? letter.target : command.target) +
         (letter.may_have_run ? ", which may have run: " : ": ") + describe(Error(letter.reason, letter.text)));
  });

  const RpcEndpointRef peers = env.setup_endpoint<Peers>("peers");
  auto selection = command.publishes ? std::nullopt : std::optional(env.select(command.target));
  if (command.key) selection = selection->with_key(*command.key);
  std::size_t sent = 0;
  const auto send = [&](std::string body) {
    ++sent;
    RawMessage message{command.type, std::move(body)};
    selection ? selection->send(std::move(message)) : env.publish(command.target, std::move(message));
  };
  std::optional<std::string> problem;
  if (command.body) {
    send(*command.body);
  } else {
    problem = send_lines(send);
  }

  env.flush().get();
  // A subscriber that has stalled holds up no publisher.
  const std::optional<std::string> doubt =
      wait_for_handlers(env, peers, command.publishes ? command.env.stall_timeout : command.env.ask_timeout);
  env.shutdown();
  const std::size_t dead = env.await_termination();
  const std::string tally = "messages: " + std::to_string(sent) + ", dead letters: " + std::to_string(dead);
  if (problem) throw std::runtime_error("stopped at " + *problem + " (" + tally + ")");
  if (dead > 0) throw std::runtime_error(tally);
  if (doubt && !command.publishes)
    throw std::runtime_error("not all may have been handled: " + *doubt + " (" + tally + ")");
}

}  // namespace askbus::cli
