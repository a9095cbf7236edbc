// Types with no ASKBUS_MESSAGE, which a host and its plugin share.
#pragma once

#include <askbus/askbus.hpp>

struct Ticket {
  int number;
  std::string holder;
};

struct Draw {
  std::string holder;
  using Reply = Ticket;
};

// Each file has a type of its own by this name.
namespace {
struct Namesake {
  using Reply = void;
};
}  // namespace
