#pragma once

#include "actor/lifecycle.hpp"

namespace askbus::detail {

/// Hands one message to its handler, in the endpoint's turn. `mail` is where it came from, if anywhere. It moves
/// `about_now` on, so that the rough clock is read once between two handlers.
void invoke(Cell& cell, Lifecycle& life, const Payload& message, const MessageContext& context, Mail* mail,
            TimePoint& about_now);

}  // namespace askbus::detail
