#include <askbus/address.hpp>
#include <askbus/broker.hpp>
#include <askbus/error.hpp>

#include <CLI/CLI.hpp>

#include <malloc.h>

#include <csignal>
#include <iostream>

#include "config.hpp"

namespace {

/// What the command line says, which counts over what the file does.
struct Flags {
  std::string config;
  std::optional<std::string> listen;
  std::optional<std::string> cluster;
  std::optional<std::string> key;
  std::vector<std::string> allow;
  bool insecure = false;
  bool verbose = false;

  [[nodiscard]] askbus::BrokerOptions options() const {
    askbus::BrokerOptions options = config.empty() ? askbus::BrokerOptions() : askbus::broker::read_config(config);
    options.listen = listen.value_or(options.listen);
    options.cluster = cluster.value_or(options.cluster);
    options.key = key.value_or(options.key);
    options.insecure = insecure || options.insecure;
    for (const std::string& file : allow) options.permits.push_back({.key = file, .all = true});
    options.log = askbus::log_to_stderr("askbus-broker", verbose ? askbus::LogLevel::info : askbus::LogLevel::warning);
    return options;
  }
};

void note(const std::string& line) { std::cerr << "askbus-broker: " + askbus::printable(line) + "\n"; }

void reload(askbus::Broker& broker, const Flags& flags) try {
  const std::vector<askbus::Permit> permits = flags.options().permits;
  broker.set_permits(permits);
  note("reloaded the permits, of which there are " + std::to_string(permits.size()));
} catch (const std::exception& error) {
  note(std::string("the old permits stay in force: ") + error.what());
}

void serve(const Flags& flags) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, each);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);  // Before any thread starts, so that they all inherit it.
  std::signal(SIGPIPE, SIG_IGN);                  // A log that nobody reads must not end the broker.
  askbus::raise_descriptor_limit();

  askbus::Broker broker(flags.options());
  std::cerr << "ready " + broker.address() + "\n";
  const timespec between_trims{.tv_sec = 5, .tv_nsec = 0};
  for (int signal = 0; signal != SIGINT && signal != SIGTERM;
       signal = sigtimedwait(&signals, nullptr, &between_trims)) {
    if (signal == SIGHUP) reload(broker, flags);
    malloc_trim(0);  // The allocator would otherwise keep for good what the largest crowd of envs once needed.
  }
}

std::string problem_with_address(const std::string& text) try {
  askbus::HostPort::parse(text);
  return {};
} catch (const askbus::Error& error) {
  return error.what();
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags;
  CLI::App app(
      "Forwards messages between askbus envs. On SIGTERM or Ctrl-C it tells them to move, and exits. On SIGHUP it "
      "reloads the permits.",
      "askbus-broker");
  app.add_option("--listen", flags.listen, "Where to listen; port 0 picks a free one. Default: 127.0.0.1:7450")
      ->type_name("HOST:PORT")
      ->check(problem_with_address);
  app.add_option("--config", flags.config, "A TOML file of settings and permits; flags count over it")
      ->type_name("FILE");
  app.add_option("--cluster", flags.cluster, "The CLUSTER in cluster://CLUSTER/SERVICE. Default: default")
      ->type_name("NAME");
  app.add_option("--key", flags.key, "The broker's secret key, from `askbus keygen`")->type_name("FILE");
  app.add_option("--allow", flags.allow, "Public keys that may do everything but tap")->type_name("FILE");
  app.add_flag("--insecure", flags.insecure, "Allow an address beyond loopback, with no encryption or authentication");
  app.add_flag("--verbose", flags.verbose, "Log each link that opens or ends");
  app.set_version_flag("--version", "askbus-broker " ASKBUS_VERSION);
  app.footer("Example: askbus-broker --listen 0.0.0.0:7450 --key broker.key --allow app.pub");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  serve(flags);
  return 0;
} catch (const std::exception& error) {
  note(error.what());
  return 1;
}
