#include "commands.hpp"
#include "interrupts.hpp"
#include "style.hpp"
#include "web/replay.hpp"
#include "web/site.hpp"
#include "web/survey.hpp"

namespace askbus::cli {
namespace {

/// What both a live page and that of a capture need, and can fail on before anything slow is done.
struct Door {
  explicit Door(const Web& command)
      : address(net::resolve(HostPort::parse(command.listen), command.env.insecure, "serve the page on").front()),
        access(HostPort::parse(command.listen).host, command.token_file) {}

  [[nodiscard]] std::string url(const http::HttpServer& server) const {
    return concat("http://", server.address(), "/", access.token(), "/");
  }

  net::IpAddress address;
  Access access;
};

void serve_capture(const Web& command, const Door& door, Interrupts& interrupts) {
  MessageLog log({.bodies = command.bodies, .headers = command.headers, .most_bytes = 512 * mib});
  Board board(command.read, true);
  replay(command.read, log, board);
  Site site(door.access, board, log, nullptr);
  const http::HttpServer server(door.address, site.for_server());
  interrupts.ready(door.url(server));
  std::ignore = interrupts.sleep_until(never);
}

void serve_live(const Web& command, const Door& door, Interrupts& interrupts) {
  using std::chrono::seconds;
  EnvOptions options = command.env;
  options.shortcuts = options.spin = false;  // One ask a second is worth neither.
  RpcEnv env(options);
  Board board(joined(options.brokers), false);
  Survey survey(env, board);
  survey.go_round({});
  MessageLog log({.bodies = command.bodies, .headers = command.headers, .own_env = env.name()});
  Tapper tapper(options, log);
  Site site(door.access, board, log, &tapper);
  const http::HttpServer server(door.address, site.for_server());
  interrupts.ready(door.url(server));

  // With nobody looking, it goes round only often enough for /metrics and the charts.
  for (TimePoint looked = std::chrono::steady_clock::now(), now = looked; interrupts.sleep_until(now + seconds(1));) {
    now = std::chrono::steady_clock::now();
    tapper.stop_if_unwanted();
    const Site::Attention attention = site.attention();
    if (now - attention.last_asked > seconds(5) && now - looked < seconds(5)) continue;
    looked = now;
    survey.go_round(attention.env);
  }
}

}  // namespace

void run(const Web& command) {
  Interrupts interrupts;
  const Door door(command);
  command.read.empty() ? serve_live(command, door, interrupts) : serve_capture(command, door, interrupts);
}

}  // namespace askbus::cli
