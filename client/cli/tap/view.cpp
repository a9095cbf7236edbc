#include "tap/view.hpp"

#include <utility>

#include "console.hpp"

#include "hidden_headers.hpp"

namespace askbus::cli {

View::View(const Tap& command) : command_(command), lines_(command.full, command.colour) {
  if (!command.record.empty()) capture_.emplace(command.record);
}

void View::begin() {
  if (std::exchange(begun_, true)) return;
  if (capture_) capture_->begin();
  if (command_.form == Tap::Form::diagram) print_line(Diagram::heading);
  flush();
}

void View::show(Event event) {
  if (!command_.filter.traces.empty()) traces_.link(event);
  if (done() || !command_.filter.passes(event)) return;
  begin();
  ++shown_;
  if (!command_.bodies) event.body.reset();
  const detail::Buffer hidden = command_.headers ? detail::Buffer() : without_values(event.headers);
  if (!command_.headers) event.headers = hidden.view();
  if (capture_) capture_->write(event);
  switch (command_.form) {
    case Tap::Form::lines: return print_line(lines_.line(event));
    case Tap::Form::json: return print_line(as_json(event));
    case Tap::Form::diagram: return print_line(diagram_.lines(event));
  }
}

void View::remark(std::string_view text) {
  begin();
  if (capture_) capture_->write(text);
  flush();
  note(text);
}

void View::flush() {
  if (capture_) capture_->flush();
  flush_output();
  is_closed_ = output_is_closed();
}

}  // namespace askbus::cli
