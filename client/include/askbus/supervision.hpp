#pragma once

#include <askbus/time.hpp>

#include <cstdint>
#include <exception>
#include <functional>
#include <vector>

namespace askbus {

/// What becomes of an endpoint whose handler has thrown.
enum class Directive : std::uint8_t {
  resume,   ///< It keeps its state and takes the next message.
  restart,  ///< A new object takes over its ref and its mail.
  stop,
  escalate,  ///< Its parent fails with the same exception, and it shares the parent's fate. At the top level, it stops.
};

/// A pause before each restart. It starts at `initial` and doubles, up to `longest`, with each restart that still
/// counts against the budget.
struct Backoff {
  Duration initial{};
  Duration longest = std::chrono::seconds(30);
};

struct Supervision {
  struct Rule {
    std::function<bool(const std::exception&)> matches;
    Directive directive;
  };

  /// For an exception that no rule matches.
  Directive directive = Directive::restart;

  /// The first that matches decides. Make them with `when<E>(directive)`.
  std::vector<Rule> rules = {};

  /// A restart or stop takes the endpoint's siblings with it. For children only.
  bool all_for_one = false;

  /// The restart budget. One more failure than this within `window` stops the endpoint.
  unsigned max_restarts = 10;
  Duration window = std::chrono::seconds(60);

  Backoff backoff = {};
};

/// A rule for exceptions of type E, or derived from it.
template <class E>
Supervision::Rule when(Directive directive) {
  return {.matches = [](const std::exception& thrown) { return dynamic_cast<const E*>(&thrown) != nullptr; },
          .directive = directive};
}

}  // namespace askbus
