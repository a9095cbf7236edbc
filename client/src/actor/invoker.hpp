#pragma once

#include "actor/lifecycle.hpp"

namespace askbus::detail {

/// Hands one message to its handler, in the endpoint's turn. `mail` is where it came from, if anywhere.
void invoke(Cell& cell, Lifecycle& life, const Payload& message, const MessageContext& context, Mail* mail);

}  // namespace askbus::detail
