#pragma once

#include <askbus/logging.hpp>

#include <memory>

namespace askbus::testkit {

/// Keeps an env's log for a test to read: `TestEnv env({.log = log.sink()})`. Any thread may call it, and the env may
/// outlive it.
class CapturedLog {
 public:
  CapturedLog();

  [[nodiscard]] LogSink sink() const;

  /// All the lines so far, of every level, each with a newline.
  [[nodiscard]] std::string text() const;

 private:
  struct Lines;
  std::shared_ptr<Lines> lines_;
};

}  // namespace askbus::testkit
