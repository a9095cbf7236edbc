#include "remote/ring/ring_driver.hpp"

#include "names.hpp"

namespace askbus::detail {

std::uint64_t RingDriver::expect(const Ticket& ticket) {
  const std::uint64_t number = new_incarnation();
  doors_.emplace_back(loop_.poller, ticket, number);
  return number;
}

void RingDriver::forget(const Ticket& ticket) {
  doors_.remove_if(
      [&](const RingDoor& door) { return door.ticket().secret == ticket.secret && door.ticket().env == ticket.env; });
}

LinkId RingDriver::join(const Ticket& ticket, std::uint64_t number) {
  RingDoor::Arrival own{.socket = connect_locally(number), .file = RingMemory::make_file()};
  send_file(own.socket, ticket.secret, own.file);
  return add(std::move(own), true, ticket);
}

LinkId RingDriver::add(RingDoor::Arrival arrival, bool has_made_file, const Ticket& ticket) {
  frame_.resize(RingLink::largest_frame);
  const LinkId id = loop_.link_ids.next();
  Entry& entry = links_.try_emplace(id, std::move(arrival), has_made_file, ticket).first->second;
  const auto answer = [&link = entry.link] {
    link.answer_bell();
    return false;
  };
  try {
    loop_.poller.watch(entry.link.descriptor(), answer, true);
  } catch (...) {
    entry.is_over = true;
    throw;
  }
  return id;
}

void RingDriver::hang_up(LinkId link) {
  if (const auto found = links_.find(link); found != links_.end()) found->second.is_over = true;
}

void RingDriver::send(LinkId link, const wire::Header& header, std::string_view payload) {
  const auto found = links_.find(link);
  if (found == links_.end()) return;
  Entry& entry = found->second;
  if (!payload.empty()) record_({header, payload});
  const wire::Buffer head = wire::encode_frame(header);
  try {
    entry.link.send(head.view(), payload) ? loop_.meter.sent(head.size() + payload.size())
                                          : ++loop_.meter.frames_dropped;
  } catch (const Error& why) {
    entry.fault = why;
  }
}

void RingDriver::poll(TimePoint now) {
  if (!doors_.empty()) admit_arrivals(now);
  for (auto each = links_.begin(); each != links_.end();) {
    if (!each->second.is_over) serve(each->first, each->second, now);
    if (each->second.is_over) unwatch(each->second);
    each = each->second.is_over ? links_.erase(each) : std::next(each);
  }
}

bool RingDriver::answer_bell(int bell) {
  const auto found = std::ranges::find(links_, bell, [](const auto& each) { return each.second.link.descriptor(); });
  if (found != links_.end()) found->second.link.answer_bell();
  return found != links_.end();
}

bool RingDriver::sleep() {
  for (auto& [id, entry] : links_) entry.link.sleep();
  return std::ranges::none_of(links_, [](const auto& each) {
    const Entry& entry = each.second;
    return entry.link.has_more() || entry.link.has_ended() || entry.is_over || entry.fault;
  });
}

void RingDriver::close() {
  doors_.clear();
  for (const auto& [id, entry] : links_) unwatch(entry);
  links_.clear();
}

void RingDriver::admit_arrivals(TimePoint now) {
  std::vector<LinkId> admitted;
  doors_.remove_if([&](RingDoor& door) {
    try {
      std::optional<RingDoor::Arrival> arrival = door.look();
      if (arrival) admitted.push_back(add(std::move(*arrival), false, door.ticket()));
      return arrival.has_value();
    } catch (const std::system_error& why) {
      loop_.log.debug("no ring with env ", quote(door.ticket().env), ": ", why.what());
      return true;
    }
  });
  for (const LinkId id : admitted) {
    come_up(id, links_.at(id), now);
    if (!links_.at(id).is_over) send(id, wire::Welcome{.role = wire::Role::env}, {});
  }
}

void RingDriver::come_up(LinkId id, Entry& entry, TimePoint now) {
  entry.is_up = true;
  loop_.meter.link_opened();
  const Ticket& ticket = entry.ticket;
  sessions_->on_shortcut_up(*this, id, {.name = ticket.env, .incarnation = ticket.incarnation, .ticket = ticket.secret},
                            ShortcutKind::ring, now);
}

void RingDriver::serve(LinkId id, Entry& entry, TimePoint now) {
  constexpr int frames_a_turn = 16;
  RingLink& link = entry.link;
  for (int count = 0; count < frames_a_turn && !entry.fault && link.has_more(); ++count) {
    wire::Frame frame;
    try {
      const std::string_view bytes = link.read(frame_);
      link.end_reading();
      loop_.meter.received(bytes.size());
      frame = wire::decode_frame(bytes);
    } catch (const Error&) {
      entry.fault = Ring::rubbish();
      break;
    }
    if (!frame.payload.empty()) {
      last_frame_ = now;
      loop_.poller.note_traffic();
      record_(frame);
    }
    entry.is_up ? sessions_->on_frame(id, frame, now) : come_up(id, entry, now);
    if (entry.is_over) return;
  }
  try {
    link.flush();
  } catch (const Error& why) {
    entry.fault = why;
  }
  if (entry.fault) return go_down(id, entry, *entry.fault, false, now);
  if (!link.has_ended() || link.has_more()) return;
  const bool on_purpose = link.has_ended_on_purpose();
  go_down(id, entry, {ErrorCode::unreachable, on_purpose ? "its env has closed it" : "its env's process has ended"},
          on_purpose, now);
}

void RingDriver::go_down(LinkId id, Entry& entry, const Error& why, bool on_purpose, TimePoint now) {
  entry.is_over = true;
  entry.has_broken = !on_purpose;
  sessions_->on_down(id, why, on_purpose, now);
}

void RingDriver::unwatch(const Entry& entry) {
  if (entry.is_up) loop_.meter.link_ended(entry.has_broken ? loop_.meter.lost : loop_.meter.left);
  loop_.poller.forget(entry.link.descriptor());
}

}  // namespace askbus::detail
