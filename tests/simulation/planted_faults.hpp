// Bugs that the simulation must catch. Each changes frames on their way as the bug would have changed them at their
// source, so the library needs no switches.
#pragma once

#include "run.hpp"

namespace askbus::simulation {

struct PlantedFault {
  std::string_view name;
  Weather weather;
  Promise breaks;
  Tamper tamper;  ///< It may have a memory, so each run takes a copy.
  Traffic traffic = Traffic::plain;
};

std::vector<PlantedFault> planted_faults();

}  // namespace askbus::simulation
