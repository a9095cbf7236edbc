// A model served as streams of tokens: clients ask a gateway, which passes each request to a pool of workers.
#pragma once

#include <askbus/askbus.hpp>

struct Generate {
  std::string prompt;
  int tokens = 0;
  int milliseconds_each = 0;
  using Reply = askbus::Stream<std::string>;
  ASKBUS_MESSAGE("model.Generate", prompt, tokens, milliseconds_each);
};
