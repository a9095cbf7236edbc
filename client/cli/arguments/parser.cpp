#include "arguments/parser.hpp"

#include <askbus/error.hpp>

#include "console.hpp"

namespace askbus::cli {

Options::Options(CLI::App& app, EnvOptions& env) : app_(app), env_(env) {
  env.log = [](LogLevel level, std::string_view line) {
    if (level >= LogLevel::warning) note(line);
  };
  const auto connecting = [](CLI::Option* option) { return option->group("Connecting"); };
  connecting(values("--broker", "HOST:PORT", "Default: $ASKBUS_BROKER, or 127.0.0.1:7450",
                    [&env](const std::string& text) { env.brokers.push_back(checked_address(text)); }));
  connecting(time("--connect-timeout", "How long to try the first contact. Default: at most 15s", env.connect_timeout));
  connecting(app.add_flag("--insecure", env.insecure,
                          "Allow addresses beyond loopback, with no encryption or authentication"));
  connecting(app.add_flag("!--no-spin", env.spin, "Sleep between messages even when traffic is dense"));
  connecting(
      app.add_flag("!--no-shortcuts", env.shortcuts, "Keep busy sessions on the broker, and out of shared memory"));
  connecting(app.add_option("--key", env.keys.secret, "This side's secret key, from `askbus keygen`"))
      ->type_name("FILE")
      ->envname("ASKBUS_KEY");
  connecting(values("--server-key", "FILE", "The public key of the broker or env that is dialled",
                    [this](const std::string& file) {
                      env_.keys.brokers.push_back(file);
                      permit_for(file).envs = {"*"};
                    }))
      ->envname("ASKBUS_SERVER_KEY");
}

CLI::Option* Options::value(const char* name, const char* form, const std::string& help, const Take& take) const {
  return app_.add_option_function<std::string>(name, take, help)->type_name(form);
}

CLI::Option* Options::values(const char* name, const char* form, const std::string& help, const Take& take) const {
  const auto take_each = [take](const std::vector<std::string>& all) { std::ranges::for_each(all, take); };
  return app_.add_option_function<std::vector<std::string>>(name, take_each, help)
      ->type_name(form)
      ->allow_extra_args(name[0] != '-');
}

CLI::Option* Options::time(const char* name, const char* help, Duration& time) const {
  return value(name, "TIME", help, [&time](const std::string& text) { time = parse_time(text); });
}

CLI::Option* Options::count(const char* help, std::uint64_t& count) const {
  return value("--count", "N", help, [&count](const std::string& text) { count = parse_count(text); });
}

void Options::colour(bool& colour) const {
  colour = parse_colour("auto");
  value("--color", "WHEN", "always, never, or auto: on a terminal, unless NO_COLOR is set",
        [&colour](const std::string& text) { colour = parse_colour(text); });
}

CLI::Option* Options::name_and_listen() const {
  CLI::Option* const name = value("--name", "ENV", "The env's name", [this](const std::string& text) {
    if (Uri::parse("askbus://" + text + "/user").env != text) throw UsageError("--name cannot hold a /");
    env_.name = text;
  });
  value("--listen", "HOST:PORT", "Serve direct connections, and use only the brokers that are named",
        [this](const std::string& text) { env_.listen = checked_address(text); })
      ->needs(name);
  values("--allow", "FILE", "A public key that may connect directly",
         [this](const std::string& file) { permit_for(file).all = true; });
  values("--allow-tap", "FILE", "A public key that may tap",
         [this](const std::string& file) { permit_for(file).tap = true; });
  return name;
}

void Options::settle_brokers() const {
  try {
    if (env_.brokers.empty()) env_.brokers = detail::brokers_from_environment();
  } catch (const Error& why) {
    throw UsageError(why.what());
  }
  if (env_.brokers.empty() && env_.listen.empty()) env_.brokers = {std::string(default_broker_address)};
}

void Options::settle_brokers_for(const std::vector<Uri>& targets) const {
  const bool direct = !targets.empty() && std::ranges::none_of(targets, &std::string::empty, &Uri::address);
  direct ? env_.brokers.clear() : settle_brokers();
}

void Options::limit_first_contact() const {
  if (app_.count("--connect-timeout") == 0) env_.connect_timeout = std::min(env_.connect_timeout, env_.ask_timeout);
}

Permit& Options::permit_for(const std::string& file) const {
  std::vector<Permit>& permits = env_.keys.permits;
  const auto found = std::ranges::find(permits, file, &Permit::key);
  return found != permits.end() ? *found : permits.emplace_back(Permit{.key = file});
}

Parser::Parser() {
  app_.set_version_flag("--version", "askbus " ASKBUS_VERSION);
  app_.require_subcommand(0, 1);
  app_.footer(
      "Each command has its own --help. Exit status: 0 done, 1 failed, 2 wrong usage.\n"
      "Example: askbus tap --slower-than 50ms");
  add_watching(*this);
  add_messaging(*this);
  add_files(*this);
  add_keygen();
}

CLI::App& Parser::declare(Entry& entry, const char* name, const char* help, const std::string& example) {
  return *app_.add_subcommand(name, help)->footer("Example: " + example)->callback([this, &entry] {
    entry.finish();
    chosen_ = entry.command;
  });
}

void Parser::add_keygen() {
  Entry& entry = entries_.emplace_back(Entry{.command = Keygen()});
  declare(entry, "keygen", "Write a key pair: NAME.key, to keep secret, and NAME.pub", "askbus keygen broker")
      .add_option("NAME", std::get<Keygen>(entry.command).name, "The files' name, which may have a directory")
      ->required();
}

std::optional<Command> Parser::parse(int argc, char** argv) {
  try {
    app_.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app_.exit(help_or_version);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + "; see --help");
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  if (!chosen_) throw UsageError("name a command; see --help");
  return std::move(chosen_);
}

std::optional<Command> parse_arguments(int argc, char** argv) { return Parser().parse(argc, argv); }

}  // namespace askbus::cli
