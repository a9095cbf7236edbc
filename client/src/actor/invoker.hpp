#pragma once

#include "actor/lifecycle.hpp"

namespace askbus::detail {

/// What local mail takes besides its message: its place in the queue, and for an ask the state of its Future.
inline std::uint32_t mail_overhead(bool asked) { return sizeof(Mail) + (asked ? sizeof(Pending) : 0); }

/// Hands one message to its handler, in the endpoint's turn. `mail` is where it came from, if anywhere.
void invoke(Cell& cell, Lifecycle& life, const Payload& message, const MessageContext& context, Mail* mail);

}  // namespace askbus::detail
