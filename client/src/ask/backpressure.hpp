// How a sender gives way to a full target, whatever kind of thread it is on.
#pragma once

#include "ask/current_turn.hpp"
#include "ask/recipient.hpp"
#include "exec/this_thread.hpp"

namespace askbus::detail {

/// Whether this thread is one that waits for room. An endpoint is throttled instead, and the library's threads neither.
inline bool waits_for_room() { return current_turn().sender == nullptr && this_thread().may_block; }

/// Blocks until `target` has room or `ask`, if any, has ended. Returns `overloaded` if nothing moves for send_timeout.
std::optional<Error> wait_for_room(const std::shared_ptr<Recipient>& target, const Pending* ask,
                                   const Payload* message = nullptr);

/// That error.
Error has_not_moved(const EnvOptions& options);

/// Whether a message of this size may pass a hard limit, because it is large and its sender is about to give way for
/// it. A few such senders fill any limit between them, and none of them could have known.
bool passes_hard_limit(std::size_t bytes);

/// Gives way after the fact, for having gone `overdraft` past the limit of `target`.
void slow_down_for(const std::shared_ptr<Recipient>& target, double overdraft);

}  // namespace askbus::detail
