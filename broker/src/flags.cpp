#include "flags.hpp"

#include <askbus/address.hpp>
#include <askbus/error.hpp>

#include <CLI/CLI.hpp>

namespace askbus::broker {
namespace {

/// Turns a function that throws into what CLI11 checks a value with.
template <class Parse>
auto accepted_by(Parse parse) {
  return [parse](const std::string& text) -> std::string {
    try {
      std::ignore = parse(text);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
}

}  // namespace

std::optional<int> Flags::parse(int argc, char** argv) {
  CLI::App app(
      "Forwards messages between askbus envs. On SIGTERM or Ctrl-C it tells them to move, and exits. On SIGHUP it "
      "reloads the permits.",
      "askbus-broker");
  // An unset shell variable must not start a broker without its keys.
  const auto named = [](const std::string& name) { return name.empty() ? "the file has no name" : ""; };
  app.add_option("--listen", listen, "Where to listen; port 0 picks a free one. Default: 127.0.0.1:7450")
      ->type_name("HOST:PORT")
      ->check(accepted_by(HostPort::parse));
  app.add_option("--http", http, "Where to serve /healthz and /metrics")
      ->type_name("HOST:PORT")
      ->check(accepted_by(HostPort::parse));
  app.add_option("--config", file, "A TOML file of settings and permits; flags count over it")
      ->type_name("FILE")
      ->check(named);
  app.add_flag("--check", check, "Check the settings and the keys, and exit without listening");
  app.add_option("--cluster", cluster, "The CLUSTER in cluster://CLUSTER/SERVICE. Default: default")->type_name("NAME");
  app.add_option("--key", key, "The broker's secret key, from `askbus keygen`")->type_name("FILE")->check(named);
  app.add_option("--allow", allow, "Public keys that may do everything but tap")->type_name("FILE");
  app.add_flag("--insecure", insecure, "Allow an address beyond loopback, with no encryption or authentication");
  app.add_flag("--no-spin", no_spin, "Sleep between frames even when traffic is dense: less CPU, more latency");
  app.add_flag("--no-shortcuts", no_shortcuts, "Carry all the traffic of its envs, also between two on one host");
  app.add_option("--log-level", log_level, "debug, info, warning or error. Default: info")
      ->type_name("LEVEL")
      ->check(accepted_by(parse_log_level));
  app.add_option("--log-format", log_format, "text or json. Default: text")
      ->type_name("FORMAT")
      ->check(accepted_by(parse_log_format));
  app.set_version_flag("--version", "askbus-broker " ASKBUS_VERSION);
  app.footer("Example: askbus-broker --listen 0.0.0.0:7450 --key broker.key --allow app.pub");
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return "askbus-broker: " + printable(error.what()) + "; see --help\n";
  });
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

Config Flags::config() const {
  Config config = file.empty() ? Config() : read_config(file);
  BrokerOptions& options = config.broker;
  const auto take = [&config](const char* name, const std::optional<std::string>& flag, std::string& setting) {
    if (!flag) return;
    setting = *flag;
    config.places.erase(name);
  };
  take("listen", listen, options.listen);
  take("http", http, config.http);
  take("cluster", cluster, options.cluster);
  take("key", key, options.key);
  options.insecure = insecure || options.insecure;
  options.spin = options.spin && !no_spin;
  options.shortcuts = options.shortcuts && !no_shortcuts;
  for (const std::string& each : allow) options.permits.push_back({.key = each, .all = true});
  if (log_level) config.log_level = parse_log_level(*log_level);
  if (log_format) config.log_format = parse_log_format(*log_format);
  return config;
}

}  // namespace askbus::broker
