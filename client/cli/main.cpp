#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "commands.hpp"
#include "console.hpp"

namespace cli = askbus::cli;

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);  // A closed pipe ends a command in good order, as OutputClosed.
  askbus::raise_descriptor_limit();
  static std::array<char, 64 * askbus::kib>
      output;  // With 4 KiB, waking a pipe's reader took a third of the tap's time.
  if (isatty(STDOUT_FILENO) == 0) std::setvbuf(stdout, output.data(), _IOFBF, output.size());
  if (const auto command = cli::parse_arguments(argc, argv))
    std::visit([](const auto& chosen) { cli::run(chosen); }, *command);
  cli::flush_output();
  return 0;
} catch (const cli::OutputClosed&) {
  return 0;
} catch (const cli::UsageError& error) {
  cli::note(error.what());
  return 2;
} catch (const std::exception& error) {
  cli::note(cli::describe(error));
  return 1;
}
