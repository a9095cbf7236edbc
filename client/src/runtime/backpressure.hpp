// How a sender gives way to a full target, whatever kind of thread it is on.
#pragma once

#include "runtime/recipient.hpp"

namespace askbus::detail {

/// Whether this thread is one that waits for room. An endpoint is held instead, and the library's threads do neither.
bool waits_for_room();

/// Blocks until `target` has room or `ask`, if any, has ended. Returns `overloaded` if nothing moves for send_timeout.
std::optional<Error> wait_for_room(const std::shared_ptr<Recipient>& target, const Pending* ask,
                                   const Payload* message = nullptr);

/// Holds the endpoint whose turn this is, if there is one, for having gone `overdraft` past the limit of `target`.
void hold_for(const std::shared_ptr<Recipient>& target, double overdraft);

/// Whether a message of this size may pass a hard limit, because it is large and its sender is about to give way for
/// it. A few such senders fill any limit between them, and none of them could have known.
bool passes_hard_limit(std::size_t bytes);

/// Waits or holds, after the fact.
void slow_down_for(const std::shared_ptr<Recipient>& target, double overdraft);

}  // namespace askbus::detail
