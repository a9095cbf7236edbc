#pragma once

#include <askbus/events.hpp>
#include <askbus/supervision.hpp>

#include <exception>
#include <variant>

namespace askbus::detail {

class Cell;

struct Failure {
  /// Always a std::exception. Endpoints share it through a count that ThreadSanitizer can see, unlike its own.
  std::shared_ptr<const std::exception_ptr> cause;
  std::string doing;
  Duration backoff{};
};

/// What moves an endpoint through its life. Its own parts and other endpoints tell it these, and know no more of it.
namespace system_message {

struct Stop {};
struct TakeWatchers {};
struct ReviewDrain {};
struct Drained {};

/// A pill has had its turn, or if `is_repeat` is queued already and may take as long as this one waits too.
struct Poison {
  std::shared_ptr<ReplyChannel> request;
  bool is_repeat = false;
};

/// A handler, hook or callback has thrown. Only from its own turn.
struct Threw {
  std::exception_ptr thrown;
  std::string_view doing;
  ReplyChannel* reply_to = nullptr;
  bool at_start = false;
  const Origin* origin = nullptr;
  bool is_deserted = false;  ///< It made a stream whose reader has gone.
};

struct ChildFailedToStart {
  std::string report;
};

struct Escalate {
  std::shared_ptr<Cell> child;
  Failure failure;
};

struct Apply {
  Directive directive;
  Failure failure = {};
  std::string stop_reason = {};
  bool is_late = false;  ///< It had escalated to a parent that was already restarting.
};

using Any = std::variant<Stop, TakeWatchers, ReviewDrain, Drained, Poison, Terminated, Threw, ChildFailedToStart,
                         Escalate, Apply>;

}  // namespace system_message

}  // namespace askbus::detail
