#pragma once

#include <askbus/limits.hpp>

#include "tap/event.hpp"
#include "tap/recent.hpp"
#include "text.hpp"

namespace askbus::cli {

/// Gives answers, cancels and the items of streams the `traceparent` of their ask, which alone has it on the wire. Its
/// memory is bounded.
class TraceLinker {
 public:
  /// What it sets lasts until the next call.
  void link(Event& event) {
    if (event.kind == "ask" && !event.traceparent.empty()) {
      const std::string key = key_of(event.from, event.to, event);
      asks_.put(key, key.size() + event.traceparent.size() + overhead) = event.traceparent;
      has_any_ = true;
    }
    if (!has_any_ || !event.traceparent.empty() || event.kind == "send") return;
    if (event.kind == "ask") return asks_.erase(key_of(event.from, event.to, event));  // An env that has restarted.
    const bool goes_back = event.kind != "cancel";
    const bool goes_forth = event.kind != "reply" && event.kind != "error";
    const std::string* found = goes_back ? asks_.find(key_of(event.to, event.from, event)) : nullptr;
    if (found == nullptr && goes_forth) found = asks_.find(key_of(event.from, event.to, event));
    if (found != nullptr) event.traceparent = *found;
  }

 private:
  static constexpr std::size_t overhead = 128;

  static std::string key_of(const Event::Party& caller, const Event::Party& callee, const Event& event) {
    return concat(event.id, "/", caller.env, "/", callee.env, "/", event.type);
  }

  Recent<std::string, std::string> asks_{32 * mib};
  bool has_any_ = false;
};

}  // namespace askbus::cli
