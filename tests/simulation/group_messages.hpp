// What the simulated envs publish, and post to services. Each has the number that its audit gave it.
#pragma once

#include <askbus/fields.hpp>

#include <string>

namespace askbus::simulation {

struct News {
  std::size_t number = 0;
  std::string padding = {};
  ASKBUS_MESSAGE("group.News", number, padding);
};

struct Chore {
  std::size_t number = 0;
  ASKBUS_MESSAGE("group.Chore", number);
};

struct Job {
  std::size_t number = 0;
  using Reply = std::size_t;
  ASKBUS_MESSAGE("group.Job", number);
};

/// Members that have not been upgraded have no handler for it.
struct NewJob {
  std::size_t number = 0;
  using Reply = std::size_t;
  ASKBUS_MESSAGE("group.NewJob", number);
};

}  // namespace askbus::simulation
