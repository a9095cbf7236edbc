#include "remote/inbound/inbound_throttle.hpp"

#include "wire/fields.hpp"

namespace askbus::detail {

void InboundThrottle::crowded(std::string_view path, const std::shared_ptr<Recipient>& target) {
  if (pauses_.contains(path)) return;
  FullTarget& pause = pauses_[std::string(path)] = {.target = target, .room = make_promise(target, {}, forever)};
  pause.room->then_at_once(make_job([peer = peer_] { peer->call_attention(); }));
  target->tell_when_room(pause.room);
  tell(path, pause);
}

void InboundThrottle::review(bool report) {
  for (auto each = pauses_.begin(); each != pauses_.end();) {
    auto& [path, pause] = *each;
    if (pause.room->done()) {
      send_control_({.kind = wire::Kind::resume, .route = {.target = path}});
      each = pauses_.erase(each);
    } else {
      if (report) tell(path, pause);
      ++each;
    }
  }
}

void InboundThrottle::tell(std::string_view path, FullTarget& pause) {
  const Pressure pressure = pause.target->pressure();
  const wire::Load load{.percent = std::max<std::uint64_t>(1, static_cast<std::uint64_t>(pressure.load * 100)),
                        .hard_percent = static_cast<std::uint64_t>(pressure.hard_load * 100),
                        .progress = pressure.progress,
                        .awaiting = pressure.awaiting ? 1U : 0U};
  // An inbox is many times over its limit when it has many senders, and telling them all how it stands every few
  // milliseconds would take the core that it needs to drain. That it awaits an answer they must hear at once.
  if (load.awaiting == 0 && pause.reported.awaiting == 0 && pause.reports_to_skip > 0)
    return void(--pause.reports_to_skip);
  if (std::exchange(pause.reported, load) == load) return;
  pause.reports_to_skip = std::min<std::uint64_t>(load.percent / 500, 20);
  send_control_({.kind = wire::Kind::pause, .route = {.target = path}, .body = wire::encode_body(load).view()});
}

}  // namespace askbus::detail
