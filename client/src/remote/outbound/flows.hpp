// A flow is mail that must keep its order in a session. Different flows may pass each other.
#pragma once

#include <functional>
#include <vector>

#include "wire/envelope.hpp"

namespace askbus::detail {

/// An ask to it, of this type, is answered once the session's mail has left its inboxes.
inline constexpr std::string_view session_path = "/system/session";
inline constexpr std::string_view drain_type = "askbus.Drain";

using FlowId = std::uint64_t;

/// What is in this flow waits for all that was posted before it.
inline constexpr FlowId last_of_all = 0;

/// Dead letters, cancellations, and what streams' readers say.
inline constexpr FlowId notices = 2;

/// They are numbered across all topics.
inline constexpr FlowId publications = 4;

/// Two paths that collide only wait for each other.
inline FlowId flow_to(std::string_view path) {
  if (path.starts_with("/topics/")) return publications;
  if (path.ends_with('/')) path.remove_suffix(1);
  return std::hash<std::string_view>()(path) | 1U;
}

/// An answer keeps its place among the mail for the endpoint that asked. Threads have no path, so their answers keep
/// the order of the endpoint that gives them.
inline FlowId flow_of_answer(const wire::Route& asked) {
  if (asked.target == session_path) return last_of_all;
  return asked.sender.empty() ? flow_to(asked.target) ^ 8U : flow_to(asked.sender);
}

/// Of a stream in a send or an ask, which moves only once its message has arrived. One in a reply has the reply's flow.
inline FlowId flow_of_stream(std::uint64_t id) { return (id + 1) << 4U; }

/// What waits in the flows that have much waiting.
struct Congestion {
  std::vector<FlowId> flows;
  std::size_t bytes = 0;
  std::size_t largest = 0;      ///< The bytes of one flow.
  std::size_t other_bytes = 0;  ///< In the rest.
};

}  // namespace askbus::detail
