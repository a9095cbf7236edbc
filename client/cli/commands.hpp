// What the command line can ask for. Each command's run() throws if it fails.
// The options that all commands share are among those of an env.
#pragma once

#include <askbus/address.hpp>
#include <askbus/files.hpp>
#include <askbus/inspection.hpp>
#include <askbus/options.hpp>
#include <askbus/raw_message.hpp>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>

#include "tap/filter.hpp"

namespace askbus::cli {

struct Tap {
  EnvOptions env;    ///< It attaches to each of `brokers`, which may also be envs in server mode.
  std::string read;  ///< A capture to show instead.
  std::string record;
  Filter filter;
  enum class Form : std::uint8_t { lines, json, diagram } form = Form::lines;
  bool full = false;
  bool bodies = true;
  bool headers = false;
  bool colour = false;
  std::uint64_t count = 0;  ///< 0 for no end.
};

struct Echo {
  EnvOptions env;
  std::vector<std::string> services;
};

struct Ask {
  EnvOptions env;
  std::string uri;
  std::optional<std::string> key;
  std::string type;
  std::string body;  ///< Encoded.
};

struct Send {
  EnvOptions env;
  bool publishes = false;
  std::string target;  ///< A URI, or a topic.
  std::optional<std::string> key;
  std::string type;
  std::optional<std::string> body;  ///< Encoded. Without it, each line of standard input is one.
};

struct Serve {
  EnvOptions env;
  std::string directory;
  std::optional<UploadPolicy> uploads;
};

struct Fetch {
  EnvOptions env;
  std::string uri;
  std::string file;
};

struct Upload {
  EnvOptions env;
  std::string file;
  std::string uri;
  bool overwrite = false;
};

struct Subscribe {
  EnvOptions env;
  std::vector<std::string> patterns;
  std::uint64_t count = 0;  ///< 0 for no end.
};

struct Ls {
  EnvOptions env;
  std::vector<Uri> envs;  ///< With none, all that the brokers know.
  std::size_t limit = Inspect().limit;
  bool json = false;
};

struct Top {
  EnvOptions env;
  std::vector<Uri> envs;  ///< With none, all that the brokers know.
  Duration interval = std::chrono::seconds(1);
  std::uint64_t count = 0;  ///< 0 for no end.
  bool json = false;
  bool colour = false;
};

struct Web {
  EnvOptions env;
  std::string listen = "127.0.0.1:0";
  std::string read;  ///< A capture to show instead.
  std::string token_file;
  bool bodies = true;
  bool headers = false;
};

struct Ping {
  EnvOptions env;
  std::optional<Uri> target;  ///< Without one, the brokers. Without a path, an env.
  Duration interval = std::chrono::milliseconds(250);
  std::uint64_t count = 3;
  bool json = false;
};

struct Bench {
  EnvOptions env;
  bool serves = false;
  std::optional<Uri> target;  ///< Without one, an env of its own. Without a path, an env that serves the bench.
  RawMessage message;         ///< For an endpoint of the user's. Otherwise it has no type.
  std::size_t size = 64;
  std::size_t in_flight = 256;
  Duration time = std::chrono::seconds(2);
  Duration interval{};  ///< Between asks one at a time. With one, there is no other case.
  bool json = false;
};

struct Keygen {
  std::string name;
};

void run(const Tap& command);
void run(const Echo& command);
void run(const Ask& command);
void run(const Send& command);
void run(const Serve& command);
void run(const Fetch& command);
void run(const Upload& command);
void run(const Subscribe& command);
void run(const Ls& command);
void run(const Top& command);
void run(const Web& command);
void run(const Ping& command);
void run(const Bench& command);
void run(const Keygen& command);

using Command = std::variant<Tap, Echo, Ask, Send, Serve, Fetch, Upload, Subscribe, Ls, Top, Web, Ping, Bench, Keygen>;

/// The arguments are wrong.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns nothing if it has printed the help or the version. Throws UsageError.
std::optional<Command> parse_arguments(int argc, char** argv);

}  // namespace askbus::cli
