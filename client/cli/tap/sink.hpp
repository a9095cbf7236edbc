#pragma once

#include "tap/event.hpp"

namespace askbus::cli {

/// Where a tap's events go.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual void show(Event event) = 0;

  /// A note that stands in its place among the events.
  virtual void remark(std::string_view text) = 0;

  /// After each batch.
  virtual void flush() {}
  [[nodiscard]] virtual bool done() const { return false; }
};

}  // namespace askbus::cli
