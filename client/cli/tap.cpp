#include "commands.hpp"
#include "console.hpp"
#include "interrupts.hpp"
#include "style.hpp"
#include "tap/live.hpp"
#include "tap/view.hpp"
#include "text.hpp"

namespace askbus::cli {
namespace {

void watch(const Tap& command, View& view) {
  Interrupts interrupts;
  tap_live(command.env, view, interrupts.token(), [&] {
    view.begin();
    interrupts.ready(joined(command.env.brokers));
  });
}

void replay(const std::string& file, View& view) {
  CaptureReader capture(file);
  view.begin();
  while (!view.done() && capture.next())
    capture.is_remark() ? view.remark(capture.remark()) : view.show(capture.event());
  view.flush();
  if (capture.cut_short()) note(concat(quote(file), " was cut short; all but its last record was read"));
}

}  // namespace

void run(const Tap& command) {
  View view(command);
  command.read.empty() ? watch(command, view) : replay(command.read, view);
}

}  // namespace askbus::cli
