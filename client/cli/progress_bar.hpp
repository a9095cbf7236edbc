#pragma once

#include <askbus/files.hpp>
#include <askbus/time.hpp>

#include <optional>

namespace askbus::cli {

/// One line on standard error, which it keeps redrawing. One thread at a time may call it.
class ProgressBar {
 public:
  ProgressBar() = default;

  /// Ends the line.
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Does nothing unless standard error is a terminal.
  [[nodiscard]] ProgressCallback callback();

 private:
  void show(Progress progress);

  TimePoint began_ = std::chrono::steady_clock::now();
  std::optional<TimePoint> drawn_;
};

}  // namespace askbus::cli
