// Where messages wait for room, since an event loop cannot wait as a thread does. The pool posts them, in the order of
// their calls for each sender and target, so they leave whatever becomes of their loop. Any thread may call these.
#pragma once

#include <askbus/detail/target.hpp>

#include "ask/recipient.hpp"

namespace askbus::python::backlog {

using Wait = std::shared_ptr<detail::Outcome<void>>;

/// In the whole process. It costs next to nothing.
bool is_empty();
/// Whether a message of the current sender waits for that target.
bool has_any_for(const detail::Recipient& target);

/// Posts behind those, once there is room. An ask begins at once, so its time runs. For a send it gives the wait, whose
/// cancellation withdraws the message.
Wait add(detail::Target target, const detail::Payload& message, const std::shared_ptr<detail::Pending>& ask);

/// They end when all that waits now in that env has left, or after `limit`.
std::vector<Wait> until_posted(const detail::Runtime& env, Duration limit);
/// Posts what waits in that env, whether or not there is room: all of it, or that for one URI.
void post_now(const detail::Runtime& env, std::string_view uri = {});

/// In a child of fork(), where the pool is gone.
void forget_all();

}  // namespace askbus::python::backlog
