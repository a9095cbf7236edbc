// What the command line can ask for. Each command's run() throws if it fails.
// The options that all commands share are among those of an env.
#pragma once

#include <askbus/files.hpp>
#include <askbus/options.hpp>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>

namespace askbus::cli {

struct Tap {
  EnvOptions env;  ///< It attaches to each of `brokers`, which may also be envs in server mode.
  bool json = false;
  std::uint64_t count = 0;  ///< 0 for no end.
};

struct Echo {
  EnvOptions env;
  std::vector<std::string> services;
};

struct Ask {
  EnvOptions env;
  std::string uri;
  std::string type;
  std::string body;  ///< Encoded.
};

struct Send {
  EnvOptions env;
  bool publishes = false;
  std::string target;  ///< A URI, or a topic.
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
void run(const Keygen& command);

using Command = std::variant<Tap, Echo, Ask, Send, Serve, Fetch, Upload, Subscribe, Ls, Keygen>;

/// The arguments are wrong.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns nothing if it has printed the help or the version. Throws UsageError.
std::optional<Command> parse_arguments(int argc, char** argv);

}  // namespace askbus::cli
