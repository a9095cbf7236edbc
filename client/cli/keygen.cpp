#include <askbus/keys.hpp>

#include "commands.hpp"
#include "console.hpp"

namespace askbus::cli {

void run(const Keygen& command) {
  generate_keys(command.name);
  note("wrote " + command.name + ".key, to keep secret, and " + command.name + ".pub, to hand out");
}

}  // namespace askbus::cli
