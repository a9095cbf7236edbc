#include "actor/stop_protocol.hpp"

namespace askbus::detail {

std::optional<Error> denies_stop(const Cell& cell, bool from_another_env) {
  if (cell.is_guardian() || !cell.is_users()) return Error(ErrorCode::denied, "it stops only with its env");
  if (!from_another_env || cell.settings.allow_remote_stop) return std::nullopt;
  return Error(ErrorCode::denied, "another env may not stop it (allow_remote_stop)");
}

void stop(Cell& cell) {
  cell.inbox.mark_ending();
  if (!cell.stop_flags.stopping.exchange(true)) cell.tell(system_message::Stop());
}

void obey(Cell& cell, Signal signal, const std::shared_ptr<ReplyChannel>& watcher) {
  if (const auto denial = signal == Signal::watch ? std::nullopt : denies_stop(cell, false)) {
    return watcher ? watcher->fail(*denial)
                   : cell.runtime().dead_letters().publish(cell.uri(), {.name = stop_type}, *denial);
  }
  if (signal == Signal::stop) return stop(cell);
  if (signal == Signal::graceful_stop) cell.inbox.mark_ending();
  if (cell.inbox.add_watcher(watcher)) {
    std::unique_ptr<Job> job = make_job([&cell] { cell.receive(system_message::TakeWatchers()); });
    if (!cell.post(job, Inbox::Lane::control)) job->run();  // It has ended, so nothing that the job reads will change.
  }
  if (signal != Signal::graceful_stop) return;
  if (!cell.stop_flags.pill_queued.exchange(true)) {
    cell.post_in_order(make_job([&cell, watcher] { cell.receive(system_message::Poison{watcher}); }));
  } else if (cell.stop_flags.tree_drains) {
    cell.tell(system_message::Poison{.request = watcher, .is_repeat = true});
  }
}

void drain_on_stop(Cell& cell) {
  cell.stop_flags.drains = true;
  for (Cell* each = &cell; each != nullptr && !each->stop_flags.tree_drains.exchange(true);) each = each->parent.get();
}

}  // namespace askbus::detail
