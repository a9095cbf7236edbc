// The entity of the tests with real processes.
#pragma once

#include <askbus/cluster.hpp>

namespace askbus::test::entities {

struct Count {
  std::uint64_t value = 0;
  std::string padding;
  ASKBUS_FIELDS(value, padding);
};

struct Seen {
  std::uint64_t value = 0;
  std::uint64_t token = 0;
  std::string host;
  ASKBUS_FIELDS(value, token, host);
};

/// With 0 it only reads.
struct Add {
  std::uint64_t amount = 1;
  std::size_t padding = 0;
  using Reply = Seen;
  ASKBUS_MESSAGE("test.Add", amount, padding);
};

struct Bump {
  ASKBUS_MESSAGE("test.Bump");
};

struct Counter : Entity<Count> {
  using Handles = Messages<Add, Bump>;

  void receive(Bump /*bump*/) { ++state().value; }

  Seen receive_and_reply(Add add) {
    state().padding.append(add.padding, 'x');
    return {state().value += add.amount, fencing_token(), env().name()};
  }
};

}  // namespace askbus::test::entities
