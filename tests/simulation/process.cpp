#include "process.hpp"

namespace askbus::simulation {

Process::Process(FakeNetwork& network, Machine& machine, wire::Role role, bool listens)
    : network_(network),
      machine_(machine),
      self_{.role = role,
            .name = machine.name,
            .incarnation = world().new_incarnation(),
            .features = role == wire::Role::broker ? wire::broker_features | wire::shortcuts : wire::env_features},
      listens_(listens) {
  world().trace(self_.name, "#", self_.incarnation, " STARTS");
}

void Process::post(std::function<void()> job) {
  jobs_.push_back(std::move(job));
  wake_at(world().now() + world().up_to(100us));
}

void Process::arrive(const std::shared_ptr<Socket>& socket, std::string frame) {
  post([this, socket, frame = std::move(frame)] {
    if (socket->owner != nullptr) read(socket, frame);
  });
}

void Process::exit(Exit how) {
  world().trace(self_.name, how == Exit::bye ? " EXITS" : how == Exit::killed ? " IS KILLED" : " LOSES POWER");
  for (auto& [id, link] : std::exchange(links_, {})) {
    if (how != Exit::bye || !link.up) continue;
    link.queue.drop_window();
    drain(link);
    say(link.socket, wire::Bye{});
  }
  network_.close_all(*this, how != Exit::power_cut);
  machine_.process = nullptr;
}

void Process::admit(LinkId id) {
  Link& link = links_.at(id);
  link.up = true;
  link.queue.use_window();
  say(link.socket,
      wire::Welcome{
          .role = self_.role, .name = self_.name, .incarnation = self_.incarnation, .features = self_.features});
}

void Process::reject(LinkId id, const Error& why) {
  say(links_.extract(id).mapped().socket, wire::Reject{.code = to_string(why.code()), .text = why.what()});
}

void Process::send(LinkId id, std::string_view frame, Lane lane) {
  constexpr std::size_t most_queued = 2 * mib;  // Far below a real broker's, so that runs reach it.
  const auto found = links_.find(id);
  if (found == links_.end() || !found->second.up) return;
  Link& link = found->second;
  std::string bytes(frame);
  if (link.queue.send(bytes, lane, world().now(), [&](std::string& each) { return transmit(link, each); })) return;
  if (lane.worth != Worth::vital && link.address.empty() && link.queue.bytes() >= most_queued)
    return world().trace(self_.name, " has no room for ", describe(frame));
  link.queue.push(std::move(bytes), lane);
}

bool Process::transmit(const Link& link, std::string& frame) {
  if (network_.room_at(*link.socket) > world().now()) return false;
  network_.send(link.socket, std::move(frame));
  return true;
}

void Process::drain(Link& link) {
  link.queue.drain(world().now(), [&](std::string& each) { return transmit(link, each); });
}

LinkId Process::start_dialling(const std::string& address, std::uint64_t ticket, bool is_ring) {
  const LinkId id = link_ids_.next();
  links_[id] = {.address = address, .ticket = ticket, .is_ring = is_ring};
  return id;
}

void Process::close_link(LinkId id) {
  const auto entry = links_.extract(id);
  if (!entry || !entry.mapped().socket) return;
  Link& link = entry.mapped();
  if (link.ticket != 0) {
    link.queue.drop_window();
    drain(link);
    say(link.socket, wire::Bye{});
  }
  if (!link.address.empty()) network_.close(*link.socket);
}

void Process::wake_at(TimePoint time) {
  time = std::max({time, frozen_, world().now()});
  if (time >= next_turn_) return;
  next_turn_ = time;
  world().at(time, [weak = weak_from_this(), time] {
    if (const auto process = weak.lock(); process && process->next_turn_ == time) process->turn();
  });
}

void Process::turn() {
  next_turn_ = never;
  if (world().now() < frozen_) return wake_at(frozen_);
  begin_turn();
  for (const auto& job : std::exchange(jobs_, {})) job();
  tick_links();
  const TimePoint next = end_turn();
  if (machine_.process.get() != this) return;
  for (const auto& [id, link] : links_) {
    wake_at(std::min(link.due, silent_at(link)));
    if (link.queue.waits_for_socket()) wake_at(network_.room_at(*link.socket));
  }
  wake_at(next);
}

void Process::read(const std::shared_ptr<Socket>& socket, const std::string& bytes) {
  const LinkId id = socket->link;
  const auto found = links_.find(id);
  if (bytes.empty()) {
    network_.close(*socket, false);
    if (found != links_.end()) break_off(id, {ErrorCode::unreachable, "the connection closed"});
    return;
  }
  const wire::Frame frame = wire::decode_frame(bytes);
  const bool routine = frame.as<wire::Ping>() != nullptr || frame.as<wire::Pong>() != nullptr;
  if (world().tracing() && !routine) world().trace(socket->there->name, " > ", self_.name, " ", describe(bytes));
  if (found == links_.end()) return read_stranger(socket, frame);

  Link& link = found->second;
  const Duration silence = world().now() - std::exchange(link.heard, world().now());
  link.said_silent = false;
  if (const auto* welcome = frame.as<wire::Welcome>()) {
    link.up = true;
    link.pause = {};
    link.queue.use_window();
    LinkInfo far_end = LinkInfo::from(*welcome);
    far_end.ticket = link.ticket;
    far_end.round_trip = silence;
    on_welcome(id, far_end);
  } else if (const auto* rejection = frame.as<wire::Reject>()) {
    break_off(id, {*parse_error_code(rejection->code), std::string(rejection->text)});
  } else if (frame.as<wire::Bye>() != nullptr) {
    break_off(id, {ErrorCode::unreachable, "it said bye"}, true);
  } else if (const auto* ping = frame.as<wire::Ping>()) {
    say(socket, wire::Pong{ping->number});
  } else if (const auto* pong = frame.as<wire::Pong>(); pong != nullptr && pong->number != 0) {
    link.queue.take_pong(*pong, world().now());
  } else if (link.up) {
    on_frame(id, frame, bytes);
  }
}

void Process::read_stranger(const std::shared_ptr<Socket>& socket, const wire::Frame& frame) {
  const auto* hello = frame.as<wire::Hello>();
  if (hello == nullptr) return say(socket, wire::Reject{.code = "unreachable", .text = "it does not know this link"});
  socket->link = link_ids_.next();
  links_[socket->link] = {
      .socket = socket, .heard = world().now(), .ticket = hello->ticket, .is_ring = socket->is_ring};
  on_hello(socket->link, LinkInfo::from(*hello));
}

void Process::tick_links() {
  const TimePoint now = world().now();
  std::vector<LinkId> silent;
  for (auto& [id, link] : links_) {
    if (link.up) drain(link);
    if (now >= silent_at(link)) {
      link.said_silent = true;
      on_silent(id, now - link.heard);
    }
    if (now < link.due) continue;
    link.due = now + (link.up || link.address.empty() ? defaults_.heartbeat : defaults_.heartbeat / 4);
    if (link.is_ring && link.socket) continue;  // It has no heartbeats.
    if (!link.socket) {
      link.socket = network_.connect(*this, link.address, link.is_ring);
      link.socket->link = id;
      link.heard = now;
      say(link.socket, wire::Hello{.name = self_.name,
                                   .incarnation = self_.incarnation,
                                   .features = self_.features,
                                   .heartbeat_ms = wire::to_milliseconds(defaults_.heartbeat),
                                   .ticket = link.ticket});
    } else if (now - link.heard >= defaults_.peer_timeout) {
      silent.push_back(id);
    } else if (!link.address.empty() || now - link.heard >= defaults_.peer_timeout / 5) {
      say(link.socket, wire::Ping{});
    }
  }
  for (const LinkId id : silent) {
    if (links_.contains(id)) break_off(id, {ErrorCode::unreachable, "it fell silent"});
  }
}

TimePoint Process::silent_at(const Link& link) const {
  return link.up && !link.said_silent && !link.is_ring ? link.heard + 2 * defaults_.heartbeat : never;
}

void Process::say(const std::shared_ptr<Socket>& socket, const wire::Header& header) {
  network_.send(socket, std::string(wire::encode_frame(header).view()));
}

void Process::break_off(LinkId id, const Error& why, bool on_purpose) {
  Link& link = links_.at(id);
  if (link.up) world().trace(self_.name, " loses its link with ", link.socket->there->name, ": ", why.what());
  silence_ = world().now() - link.heard;
  if (link.address.empty()) {
    links_.erase(id);  // A listener cannot close one connection. It only forgets it.
  } else {
    network_.close(*std::exchange(link.socket, nullptr));
    link.up = false;
    link.queue = {};
    link.pause = std::clamp<Duration>(2 * link.pause, 5ms, defaults_.heartbeat / 4);
    link.due = world().now() + (why.code() == ErrorCode::unreachable ? link.pause : defaults_.heartbeat);
  }
  on_down(id, why, on_purpose);
}

}  // namespace askbus::simulation
