#include "fake_network.hpp"

#include "process.hpp"
#include "wire/envelope.hpp"

namespace askbus::simulation {
namespace {

Duration time_to_carry(const Path& way, std::size_t bytes) { return Duration(1s) * bytes / way.rate; }

/// A queue that is over its bound drops session frames, but not resets.
bool may_be_mishandled(std::string_view frame) {
  const wire::Frame decoded = wire::decode_frame(frame);
  const auto* const header = decoded.as<wire::SessionHeader>();
  return header != nullptr && Lane::of(header->from, *header).worth != Worth::vital;
}

std::string describe_news(const wire::Frame& frame) {
  if (const auto* join = frame.as<wire::Join>())
    return concat("join ", join->id, " ", join->name, " aged ", join->age_ms);
  if (const auto* follow = frame.as<wire::Follow>()) return concat("follow ", follow->id, " ", follow->name);
  if (const auto* withdrawal = frame.as<wire::Withdraw>()) return concat("withdraw ", withdrawal->id);
  if (const auto* settled = frame.as<wire::Settled>())
    return concat("settled ", settled->id, " in term ", settled->term);
  if (const auto* gap = frame.as<wire::Gap>()) return concat("gap of ", gap->count, " in ", gap->topic, ", ", gap->env);
  if (const auto* grant = frame.as<wire::Grant>()) {
    constexpr std::array verdicts{"wanted", "closed", "granted", "refused", "absent"};
    return concat("shortcut ", grant->id, " to ", grant->name, ": ",
                  verdicts.at(static_cast<std::size_t>(grant->status)));
  }
  const auto* news = frame.as<wire::Members>();
  if (news == nullptr) return frame.as<wire::Sync>() != nullptr ? "sync" : "heard";
  std::string text = concat("members for ", news->id, ":");
  for (const wire::Member& member : wire::read_members(frame.payload))
    text += concat(" ", member.env, "/", member.join.id);
  return text;
}

}  // namespace

Machine& FakeNetwork::add_machine(std::string name) {
  const Machine machine{.name = std::move(name)};
  return machines_[machine.address()] = machine;
}

Path& FakeNetwork::path(const Machine& from, const Machine& to) {
  const auto [entry, added] = paths_.try_emplace({&from, &to});
  Path& way = entry->second;
  if (!added) return way;
  way.latency = 20us + world_.up_to(world_.one_of<Duration>({200us, 2ms, 15ms}));
  if (!is_narrow_) return way;
  way.latency += world_.one_of<Duration>({0ms, 0ms, 25ms});
  way.rate = world_.one_of<std::size_t>({125'000, 1'250'000, 1'250'000, 100'000'000});
  way.buffer = world_.one_of({4 * kib, 64 * kib, 4 * mib});
  return way;
}

std::shared_ptr<Socket> FakeNetwork::connect(Process& owner, const std::string& address, bool is_ring) {
  Machine& here = owner.machine();
  Machine& there = machines_.at(address);
  auto socket = sockets_.emplace_back(std::make_shared<Socket>(Socket{&here, &there, &owner}));
  socket->is_ring = is_ring;
  if (there.process && (is_ring || (there.process->listens() && world_.now() >= path(here, there).refusing))) {
    socket->far_end =
        sockets_.emplace_back(std::make_shared<Socket>(Socket{&there, &here, there.process.get(), socket}));
    sockets_.back()->is_ring = is_ring;
  }
  return socket;
}

void FakeNetwork::send(const std::shared_ptr<Socket>& socket, std::string frame) {
  const TimePoint now = world_.now();
  if (socket->cut || socket->far_end.expired()) {
    const Path& back = path(*socket->there, *socket->here);
    return deliver(socket, std::max(in_order(*socket), back.stalled) + 2 * back.latency, {});
  }
  if (tamper_) tamper_(*socket->here, frame);
  if (frame.empty()) return;

  const Path& way = path(*socket->here, *socket->there);
  if (!socket->is_ring && now < std::max(way.muted, way.erratic) && may_be_mishandled(frame)) {
    if (now < way.muted || world_.one_in(4)) {
      if (world_.tracing()) world_.trace(socket->here->name, " > ", socket->there->name, " DROPPED ", describe(frame));
      return;
    }
    if (world_.one_in(3)) {
      deliver(socket->far_end, now + way.latency + world_.up_to(world_.one_of<Duration>({5ms, 500ms, 20s})), frame);
      if (world_.one_in(2)) return;
    }
  }
  const TimePoint arrival = in_order(*socket, frame.size());
  deliver(socket->far_end, arrival, std::move(frame));
}

TimePoint FakeNetwork::room_at(const Socket& socket) {
  const Path& way = path(*socket.here, *socket.there);
  return way.rate == 0 || socket.is_ring ? TimePoint() : way.busy - time_to_carry(way, way.buffer);
}

void FakeNetwork::close(Socket& socket, bool tell) {
  if ((tell || socket.is_ring) && !socket.cut) deliver(socket.far_end, in_order(socket), {});
  socket.owner = nullptr;
  socket.cut = true;
  std::erase_if(sockets_, [&](const auto& each) { return each.get() == &socket; });
}

void FakeNetwork::close_all(const Process& owner, bool tell) {
  for (const auto& socket : std::vector(sockets_)) {
    if (socket->owner == &owner) close(*socket, tell);
  }
}

void FakeNetwork::cut(const Machine& first, const Machine& second, bool tell_second) {
  for (const auto& socket : sockets_) {
    const bool on_first = socket->here == &first && socket->there == &second;
    if (socket->is_ring || (!on_first && (socket->here != &second || socket->there != &first))) continue;
    socket->cut = true;
    if (on_first || tell_second) deliver(socket, world_.now() + world_.up_to(1ms), {});
  }
}

TimePoint FakeNetwork::in_order(Socket& from, std::size_t bytes) {
  if (from.is_ring) return world_.now() + 5us;
  Path& way = path(*from.here, *from.there);
  if (way.rate != 0) way.busy = std::max(world_.now(), way.busy) + time_to_carry(way, bytes);
  const TimePoint arrival =
      std::max({world_.now(), way.busy, way.stalled}) + way.latency + world_.up_to(way.latency / 2);
  return from.last_arrival = std::max(from.last_arrival, arrival);
}

// An empty frame is the end of the connection.
void FakeNetwork::deliver(const std::weak_ptr<Socket>& to, TimePoint time, std::string frame) {
  world_.at(time, [to, frame = std::move(frame)]() mutable {
    const std::shared_ptr<Socket> socket = to.lock();
    if (!socket || socket->owner == nullptr || (socket->cut && !frame.empty())) return;
    socket->owner->arrive(socket, std::move(frame));
  });
}

std::string describe(std::string_view frame) {
  constexpr std::array kinds{"hello", "welcome", "reject", "ping", "pong", "bye", "locate"};
  constexpr std::array statuses{"here", "unknown", "absent", "closed", "denied", "cut off", "revoked", "silent"};
  constexpr std::array flags{" probe", " answer", " gap", " goodbye", " reset", " urge", " full", " quiet"};
  const wire::Frame decoded = wire::decode_frame(frame);
  if (const auto* presence = decoded.as<wire::Presence>()) {
    return concat("presence of ", presence->name, "#", presence->incarnation, ": ",
                  statuses.at(static_cast<std::size_t>(presence->status)));
  }
  const auto* header = decoded.as<wire::SessionHeader>();
  if (header == nullptr)
    return decoded.header.index() < kinds.size() ? kinds.at(decoded.header.index()) : describe_news(decoded);

  std::string text = concat(header->from, "/", header->token, " to ", header->to, "/", header->peer_token, " seq ",
                            header->sequence, " ack ", header->ack);
  for (std::size_t bit = 0; bit < flags.size(); ++bit) {
    if ((header->flags >> bit & 1U) != 0) text += flags.at(bit);
  }
  for (wire::EnvelopeReader envelope(decoded.payload); envelope.next();) {
    text += concat(" [", to_string(envelope->kind), " ", envelope->type,
                   envelope->id != 0 ? concat(" #", envelope->id) : "", "]");
  }
  return text;
}

}  // namespace askbus::simulation
