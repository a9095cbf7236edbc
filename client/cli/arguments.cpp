// The only file that includes CLI11, which is slow to compile.
#include <askbus/address.hpp>
#include <askbus/error.hpp>

#include <CLI/CLI.hpp>

#include <charconv>

#include "commands.hpp"
#include "console.hpp"
#include "json/json.hpp"

namespace askbus::cli {
namespace {

Duration parse_time(const std::string& text) {
  const std::map<std::string_view, double> units{{"ms", 0.001}, {"s", 1}, {"", 1}, {"m", 60}, {"h", 3600}};
  double number = 0;
  const auto unit = units.find(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  if (unit == units.end() || !(number > 0))
    throw UsageError("malformed time \"" + text + "\": write more than 0, as in 250ms, 5s, 2m or 1h");
  return saturate(std::chrono::duration<double>(number * unit->second));
}

std::uint64_t parse_count(const std::string& text) {
  std::uint64_t count = 0;
  if (*std::from_chars(text.data(), text.data() + text.size(), count).ptr != '\0' || count == 0)
    throw UsageError("malformed count \"" + text + "\": write a whole number from 1 up");
  return count;
}

std::uint64_t parse_size(const std::string& text) {
  const std::map<std::string_view, unsigned> shifts{{"", 0}, {"KiB", 10}, {"MiB", 20}, {"GiB", 30}, {"TiB", 40}};
  std::uint64_t number = 0;
  const auto [rest, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = shifts.find(rest);
  if (problem != std::errc() || unit == shifts.end() || number > UINT64_MAX >> unit->second)
    throw UsageError("malformed size \"" + text + "\": write a whole number, as in 4096, 500MiB or 2GiB");
  return number << unit->second;
}

std::string checked_address(const std::string& text) { return HostPort::parse(text).to_string(); }

/// Those of --broker, or else those of ASKBUS_BROKER.
std::vector<std::string> chosen_brokers(std::vector<std::string> brokers) {
  if (const char* variable = std::getenv("ASKBUS_BROKER"); variable != nullptr && brokers.empty()) {
    std::istringstream list(variable);
    try {
      for (std::string each; std::getline(list, each, ',');) brokers.push_back(checked_address(each));
    } catch (const Error& why) {
      throw UsageError(std::string("ASKBUS_BROKER: ") + why.what());
    }
  }
  return brokers;
}

void settle_brokers(EnvOptions& env) {
  env.brokers = chosen_brokers(env.brokers);
  if (env.brokers.empty() && env.listen.empty()) env.brokers = {std::string(default_broker_address)};
}

/// Fills a Command in. Whatever can be checked without the network is checked here.
class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "askbus " ASKBUS_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer("Each command has its own --help. Exit status: 0 done, 1 failed, 2 wrong usage.");
    env_.log = [](LogLevel level, std::string_view line) {
      if (level >= LogLevel::warning) note(line);
    };
    add_tap();
    add_echo();
    add_ask();
    add_send();
    add_serve();
    add_fetch();
    add_upload();
    add_publish();
    add_subscribe();
    add_ls();
    add_keygen();
  }

  std::optional<Command> parse(int argc, char** argv) {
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
    if (!command_) throw UsageError("name a command; see --help");
    return std::move(command_);
  }

 private:
  using Take = std::function<void(const std::string&)>;

  static CLI::Option* add_value(CLI::App& command, const char* name, const char* form, const char* help,
                                const Take& take) {
    return command.add_option_function<std::string>(name, take, help)->type_name(form);
  }

  CLI::App& add_command(const char* name, const char* help, const std::string& example) {
    CLI::App& command = *app_.add_subcommand(name, help)->footer("Example: " + example);
    add_value(command, "--broker", "HOST:PORT", "Repeat it for several. Default: $ASKBUS_BROKER, or 127.0.0.1:7450",
              [](const auto&) {})
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->each([this](const std::string& text) { env_.brokers.push_back(checked_address(text)); });
    add_value(command, "--connect-timeout", "TIME", "How long to try the first contact. Default: 15s",
              [this](const auto& text) { env_.connect_timeout = parse_time(text); });
    command.add_flag("--insecure", env_.insecure,
                     "Allow addresses beyond loopback, with no encryption or authentication");
    command.add_option("--key", env_.keys.secret, "This side's secret key, from `askbus keygen`")
        ->type_name("FILE")
        ->envname("ASKBUS_KEY");
    add_files(command, "--server-key", "The public key of the broker or env that is dialled",
              [this](const std::string& file) {
                env_.keys.brokers.push_back(file);
                permit_for(file).envs = {"*"};
              })
        ->envname("ASKBUS_SERVER_KEY");
    return command;
  }

  static CLI::Option* add_files(CLI::App& command, const char* name, const std::string& help, const Take& take) {
    return command.add_option_function<std::string>(
                      name, [](const auto&) {}, help + ". Repeat it for several")
        ->type_name("FILE")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->each(take);
  }

  void add_name_and_listen(CLI::App& command) {
    add_value(command, "--name", "ENV", "The env's name", [this](const auto& name) {
      if (Uri::parse("askbus://" + name + "/user/echo").env != name) throw UsageError("--name cannot hold a /");
      env_.name = name;
    })->required();
    add_value(command, "--listen", "HOST:PORT", "Serve direct connections, and use only the brokers that are named",
              [this](const auto& text) { env_.listen = checked_address(text); });
    add_files(command, "--allow", "A public key that may connect directly",
              [this](const std::string& file) { permit_for(file).all = true; });
    add_files(command, "--allow-tap", "A public key that may tap",
              [this](const std::string& file) { permit_for(file).tap = true; });
  }

  Permit& permit_for(const std::string& file) {
    std::vector<Permit>& permits = env_.keys.permits;
    const auto found = std::ranges::find(permits, file, &Permit::key);
    return found != permits.end() ? *found : permits.emplace_back(Permit{.key = file});
  }

  void add_message(CLI::App& command, const char* json_help) {
    command
        .add_option("URI", uri_,
                    "askbus://ENV/user/NAME, askbus.tcp://ENV@HOST:PORT/user/NAME, or cluster://CLUSTER/SERVICE")
        ->required();
    add_body(command, json_help);
  }

  void add_body(CLI::App& command, const char* json_help) {
    command.add_option("TYPE", type_, "The message's type name")->required();
    command.add_option("JSON", json_, json_help);
  }

  void settle_message() {
    const Uri uri = Uri::parse(uri_);
    if (uri.env.empty() && uri.cluster.empty())
      throw UsageError("malformed URI \"" + uri_ + "\": it needs an env, as in askbus://ENV/user/a");
    check_type();
    uri.address.empty() ? settle_brokers(env_) : env_.brokers.clear();
  }

  void add_file_uri(CLI::App& command, const char* help) {
    command.add_option("URI", uri_, help)->required();
    add_value(command, "--timeout", "TIME", "How long the transfer may stand still. Default: 30s; at least 10s",
              [this](const auto& text) { env_.ask_timeout = parse_time(text); });
  }

  /// What follows /files/ may be any text.
  void settle_file_uri() {
    const std::size_t scheme = uri_.find("://");
    const std::size_t root = scheme == std::string::npos ? scheme : uri_.find('/', scheme + 3);
    if (root == std::string::npos || !std::string_view(uri_).substr(root).starts_with("/files/"))
      throw UsageError("malformed URI \"" + uri_ + "\": write askbus://ENV/files/NAME");
    Uri::parse(uri_.substr(0, root) + "/files").address.empty() ? settle_brokers(env_) : env_.brokers.clear();
  }

  void check_type() const {
    if (type_.empty() || type_.size() > max_name_length) throw UsageError("TYPE must be from 1 to 255 bytes long");
  }

  [[nodiscard]] std::optional<std::string> body_or_lines() const {
    return json_ == "-" ? std::nullopt : std::optional(from_json(json_));
  }

  void add_tap() {
    CLI::App& command = add_command("tap", "Show the traffic of a broker, or of an env in server mode",
                                    "askbus tap --json --count 10 127.0.0.1:7450");
    command.add_flag("--json", tap_.json, "Print a JSON object for each envelope, with its whole body");
    add_value(command, "--count", "N", "Exit after N envelopes",
              [this](const auto& text) { tap_.count = parse_count(text); });
    add_value(command, "ADDRESS", "HOST:PORT", "The broker or env; the same as --broker",
              [this](const auto& text) { env_.brokers.push_back(checked_address(text)); });
    command.callback([this] {
      settle_brokers(env_);
      tap_.env = env_;
      command_ = tap_;
    });
  }

  void add_echo() {
    CLI::App& command = add_command("echo", "Serve /user/echo: answer asks with their body, and print what is sent",
                                    "askbus echo --name demo");
    add_name_and_listen(command);
    command.add_option("--join", groups_, "Be a member of this service. Repeat it for several")
        ->type_name("SERVICE")
        ->allow_extra_args(false);
    command.callback([this] {
      settle_brokers(env_);
      if (!groups_.empty() && env_.brokers.empty()) env_.brokers = {std::string(default_broker_address)};
      for (const std::string& service : groups_) check_service_name(service);
      command_ = Echo{.env = env_, .services = groups_};
    });
  }

  void add_ask() {
    CLI::App& command = add_command("ask", "Ask an endpoint, and print its reply as JSON",
                                    R"(askbus ask askbus://server/user/greeter hello.Greet '{"name":"leo"}')");
    add_value(command, "--timeout", "TIME", "How long to wait for the reply, as in 250ms or 5s. Default: 30s",
              [this](const auto& text) { env_.ask_timeout = parse_time(text); });
    add_message(command, "The body. Default: {}");
    command.callback([this, &command] {
      settle_message();
      if (command.count("--connect-timeout") == 0)
        env_.connect_timeout = std::min(env_.connect_timeout, env_.ask_timeout);
      command_ = Ask{.env = env_, .uri = uri_, .type = type_, .body = from_json(json_)};
    });
  }

  void add_send() {
    CLI::App& command = add_command("send", "Send messages to an endpoint, and fail if any is a dead letter",
                                    "askbus send askbus://demo/user/echo demo.Reading - < readings.jsonl");
    add_message(command, "The body, or - for one on each line of standard input. Default: {}");
    command.callback([this] {
      settle_message();
      command_ = Send{.env = env_, .target = uri_, .type = type_, .body = body_or_lines()};
    });
  }

  void add_serve() {
    CLI::App& command = add_command("serve", "Serve a directory's files at askbus://ENV/files/...",
                                    "askbus serve --name store --accept-uploads --quota 10GiB ./data");
    add_name_and_listen(command);
    CLI::Option* const accept =
        command.add_flag("--accept-uploads")->description("Let others write new files into DIR");
    add_value(command, "--quota", "SIZE", "The most that DIR may hold after an upload. Default: 1GiB",
              [this](const auto& text) { uploads_.quota = parse_size(text); })
        ->needs(accept);
    add_value(command, "--max-files", "N", "The same in files. Default: 100000", [this](const auto& text) {
      uploads_.max_files = parse_count(text);
    })->needs(accept);
    command.add_flag("--allow-overwrite", uploads_.allow_overwrite, "Let upload --overwrite replace files")
        ->needs(accept);
    command.add_option("DIR", path_, "The directory")->required()->check(CLI::ExistingDirectory);
    command.callback([this, accept] {
      settle_brokers(env_);
      command_ = Serve{.env = env_, .directory = path_, .uploads = *accept ? std::optional(uploads_) : std::nullopt};
    });
  }

  void add_fetch() {
    CLI::App& command = add_command("fetch", "Download a file", "askbus fetch askbus://store/files/a.csv a.csv");
    add_file_uri(command, "askbus://ENV/files/NAME, or askbus.tcp://ENV@HOST:PORT/files/NAME");
    command.add_option("FILE", path_, "Where to put it. A file that is there is replaced")->required();
    command.callback([this] {
      settle_file_uri();
      command_ = Fetch{.env = env_, .uri = uri_, .file = path_};
    });
  }

  void add_upload() {
    CLI::App& command = add_command("upload", "Upload a file", "askbus upload a.csv askbus://store/files/");
    command.add_option("FILE", path_, "The file")->required();
    add_file_uri(command, "As for fetch. After a final / comes the name of FILE");
    command.add_flag("--overwrite", overwrite_, "Replace a file of that name, if the server allows");
    command.callback([this] {
      settle_file_uri();
      command_ = Upload{.env = env_, .file = path_, .uri = uri_, .overwrite = overwrite_};
    });
  }

  void add_publish() {
    CLI::App& command = add_command("publish", "Publish to a topic, and fail if a subscriber misses any",
                                    R"(askbus publish price.gold demo.Price '{"cents":1200}')");
    command.add_option("TOPIC", uri_, "The topic's name")->required();
    add_body(command, "The body, or - for one on each line of standard input. Default: {}");
    command.callback([this] {
      check_topic_name(uri_);
      check_type();
      settle_brokers(env_);
      command_ = Send{.env = env_, .publishes = true, .target = uri_, .type = type_, .body = body_or_lines()};
    });
  }

  void add_subscribe() {
    CLI::App& command =
        add_command("subscribe", "Print each publication as a line of JSON", "askbus subscribe 'price.*'");
    add_value(command, "--count", "N", "Exit after N publications",
              [this](const auto& text) { count_ = parse_count(text); });
    command.add_option("PATTERN", groups_, "Topics, in which * is any run of characters and ? is any one")->required();
    command.callback([this] {
      for (const std::string& pattern : groups_) check_topic_pattern(pattern);
      settle_brokers(env_);
      command_ = Subscribe{.env = env_, .patterns = groups_, .count = count_};
    });
  }

  void add_ls() {
    CLI::App& command =
        add_command("ls", "List the envs, services and topics that the brokers know", "askbus ls --json");
    command.add_flag("--json", as_json_, "Print one JSON object");
    command.callback([this] {
      settle_brokers(env_);
      command_ = Ls{.env = env_, .json = as_json_};
    });
  }

  void add_keygen() {
    CLI::App& command = *app_.add_subcommand("keygen", "Write a key pair: NAME.key, to keep secret, and NAME.pub")
                             ->footer("Example: askbus keygen broker");
    add_value(command, "NAME", "", "The files' name, which may have a directory", [this](const auto& name) {
      command_ = Keygen{name};
    })->required();
  }

  CLI::App app_{"Watches and talks to askbus endpoints.", "askbus"};
  EnvOptions env_;
  Tap tap_;
  std::vector<std::string> groups_;
  std::uint64_t count_ = 0;
  bool as_json_ = false;
  UploadPolicy uploads_;
  bool overwrite_ = false;
  std::string path_;
  std::string uri_;
  std::string type_;
  std::string json_ = "{}";
  std::optional<Command> command_;
};

}  // namespace

std::optional<Command> parse_arguments(int argc, char** argv) { return Parser().parse(argc, argv); }

}  // namespace askbus::cli
