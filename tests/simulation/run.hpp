#pragma once

#include "cluster.hpp"

namespace askbus::simulation {

struct Report {
  std::optional<Violation> violation;
  std::size_t posted = 0;
  std::size_t ran = 0;
  std::size_t returned = 0;  ///< Dead letters at their senders' envs.
  std::size_t to_groups = 0;
  std::size_t shortcuts_used = 0;
  std::size_t whole_streams = 0;
};

/// One run: traffic through a few storms, then a calm in which all must settle, then an ask along every way that
/// there is, and last a message from an env that shuts down at once.
Report run(std::uint64_t seed, Traffic traffic, Weather weather, Tamper tamper = {}, std::ostream* trace = nullptr,
           Shortcuts shortcuts = Shortcuts::off);

}  // namespace askbus::simulation
