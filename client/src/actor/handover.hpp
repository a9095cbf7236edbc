#pragma once

#include <askbus/detail/target.hpp>

#include "actor/actor_cell.hpp"

namespace askbus::detail {

// How a handler passes its message on without answering it. Only the endpoint's turn calls these. They throw
// invalid_argument unless a handler has a message that it has not passed on.

/// Gives `settings` the message's sender and headers. For an ask, returns one whose outcome becomes its answer.
std::shared_ptr<Pending> begin_forward(ActorCell& cell, Target& settings);

void stash_current(ActorCell& cell, const Payload& message);

}  // namespace askbus::detail
