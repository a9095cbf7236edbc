#pragma once

#include <optional>

#include "config.hpp"

namespace askbus::broker {

/// What the command line says, which counts over what the file does.
struct Flags {
  std::string file;
  std::optional<std::string> listen;
  std::optional<std::string> http;
  std::optional<std::string> cluster;
  std::optional<std::string> key;
  std::optional<std::string> log_level;
  std::optional<std::string> log_format;
  std::vector<std::string> allow;
  bool insecure = false;
  bool no_spin = false;
  bool no_shortcuts = false;
  bool check = false;

  /// Returns the exit status if there is nothing more to do: after the help, the version or a mistake.
  std::optional<int> parse(int argc, char** argv);

  /// Reads the file afresh. Throws invalid_argument.
  [[nodiscard]] Config config() const;
};

}  // namespace askbus::broker
