#pragma once

#include "commands.hpp"
#include "tap/capture.hpp"
#include "tap/formats.hpp"
#include "tap/sink.hpp"
#include "tap/trace_linker.hpp"

namespace askbus::cli {

/// Where the tap's events go: through the filter, to standard output and to the capture.
class View final : public Sink {
 public:
  explicit View(const Tap& command);

  /// Writes the headings, once.
  void begin();

  void show(Event event) override;
  void remark(std::string_view text) override;
  void flush() override;
  [[nodiscard]] bool done() const override { return has_shown_all() || is_closed_; }

 private:
  [[nodiscard]] bool has_shown_all() const { return command_.count != 0 && shown_ == command_.count; }

  const Tap& command_;
  std::optional<CaptureWriter> capture_;
  Lines lines_;
  Diagram diagram_;
  TraceLinker traces_;
  bool begun_ = false;
  bool is_closed_ = false;
  std::uint64_t shown_ = 0;
};

}  // namespace askbus::cli
