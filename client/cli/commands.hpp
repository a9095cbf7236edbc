// What the command line can ask for. Each command has a file of its own, whose run() throws if it fails.
// The options that all commands share are among those of an env.
#pragma once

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
};

struct Ask {
  EnvOptions env;
  std::string uri;
  std::string type;
  std::string body;  ///< Encoded.
};

struct Send {
  EnvOptions env;
  std::string uri;
  std::string type;
  std::optional<std::string> body;  ///< Encoded. Without it, each line of standard input is one.
};

void run(const Tap& command);
void run(const Echo& command);
void run(const Ask& command);
void run(const Send& command);

using Command = std::variant<Tap, Echo, Ask, Send>;

/// The arguments are wrong.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns nothing if it has printed the help or the version. Throws UsageError.
std::optional<Command> parse_arguments(int argc, char** argv);

}  // namespace askbus::cli
