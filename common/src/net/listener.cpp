#include "net/listener.hpp"

#include "keys/key_file.hpp"
#include "names.hpp"
#include "net/tcp_info.hpp"

namespace askbus::net {
namespace {

using namespace std::chrono_literals;

constexpr Duration catch_up_interval = 5ms;
constexpr Duration silence_check_interval = 250ms;
constexpr Duration longest_timeout = 1h;

Duration check_interval_for(const LinkInfo& link) {
  return std::clamp<Duration>(link.heartbeat / 4, 20ms, silence_check_interval);
}

/// Shortcuts come and go as a matter of course.
LogLevel level_for(const LinkInfo& link) { return link.ticket != 0 ? LogLevel::debug : LogLevel::info; }

void check_hello(const wire::Hello& hello) {
  if (hello.version != wire::protocol_version) {
    throw Error(ErrorCode::invalid_argument,
                concat("it speaks protocol version ", wire::protocol_version, ", not ", hello.version));
  }
  if (hello.role != wire::Role::env && hello.role != wire::Role::tap) {
    throw Error(ErrorCode::invalid_argument, "it serves only envs and taps");
  }
  if (hello.incarnation == 0 || hello.timeout_ms == 0) {
    throw Error(ErrorCode::invalid_argument, "a hello needs an incarnation and a timeout");
  }
  check_env_name(hello.name);
}

/// " from 10.0.0.7", with the name of its key if it has one.
std::string origin_of(zmq::message_t& hello, const LinkInfo& info) {
  const char* const address = zmq_msg_gets(hello.handle(), "Peer-Address");
  return concat(info.role == wire::Role::tap ? " to tap" : "", " from ", address != nullptr ? address : "nowhere",
                info.principal.empty() ? "" : concat(" with key ", quote(info.principal)));
}

}  // namespace

Listener::Listener(EventLoop& loop, std::string_view address, bool insecure, LinkInfo self, Handler& handler)
    : loop_(loop),
      self_(std::move(self)),
      handler_(handler),
      address_(check(address, insecure, loop.keyring.get())),
      zap_(loop.keyring ? std::make_unique<ZapHandler>(loop, guests_) : nullptr),
      router_(
          loop, address_, self_.max_message_size,
          {.on_frame = [this](const std::string& connection, zmq::message_t& frame) { on_frame(connection, frame); },
           .on_drained = [this] { close_gone(never); },
           .on_hang_up = [this](int descriptor) { on_hang_up(descriptor); }}) {
  address_.numeric.port = router_.port();
}

IpAddress Listener::check(std::string_view address, bool insecure, const Keyring* keyring) {
  if (keyring != nullptr && keyring->rules.by_key().empty()) {
    throw Error(ErrorCode::invalid_argument,
                "with a key and no permits, nobody could connect. Pass --allow (in code, set `permits`)");
  }
  return resolve(HostPort::parse(address), insecure || keyring != nullptr, "listen on").front();
}

void Listener::admit(LinkId link) {
  links_.at(link).admitted = true;
  loop_.meter.link_opened();
  const wire::Welcome welcome{.role = self_.role,
                              .name = self_.name,
                              .incarnation = self_.incarnation,
                              .max_message_size = self_.max_message_size,
                              .principal = links_.at(link).info.principal,
                              .features = self_.features};
  if (links_.at(link).info.has(wire::numbered_pings) && !gone_.contains(link))
    router_.use_window(links_.at(link).connection);
  send(link, wire::encode_frame(welcome).view());
}

void Listener::reject(LinkId link, const Error& why) {
  const Link rejected = links_.at(link);
  if (rejected.admitted) {
    loop_.log.info("link of ", quote(rejected.info.name), " ended: ", why.what());
    loop_.meter.link_ended(loop_.meter.lost);
  }
  forget(link);
  rejected.admitted ? send_rejection(rejected.connection, why) : refuse(rejected.connection, rejected.info.name, why);
}

void Listener::dismiss(LinkId link) {
  const auto found = links_.find(link);
  if (found == links_.end()) return;
  part_from(link, found->second, "this side has closed it");
  forget(link);
}

void Listener::admit_taps() {
  while (!waiting_taps_.empty()) {
    const LinkId id = waiting_taps_.extract(waiting_taps_.begin()).value();
    admit(id);
    if (!gone_.contains(id)) tap_point_.attach(links_.at(id).connection);
  }
}

void Listener::send(LinkId link, zmq::message_t frame, Lane lane) {
  const auto found = links_.find(link);
  if (found == links_.end() || gone_.contains(link)) return;
  if (frame.size() > wire::max_frame_size(found->second.info.max_message_size)) return;  // It would cut the link.
  const Socket::Sent sent = router_.send(found->second.connection, std::move(frame), lane);
  if (sent == Socket::Sent::gone) gone_.try_emplace(link, now_);
  if (sent == Socket::Sent::full && lane.worth == Worth::vital) found->second.overrun = true;
}

bool Listener::congested(LinkId link) const {
  const auto found = links_.find(link);
  return found != links_.end() && router_.vital_backlog(found->second.connection) >= Router::max_vital_backlog / 16;
}

TimePoint Listener::tick(TimePoint now) {
  now_ = now;
  router_.reaper().tick(now);
  if (now >= next_silence_check_) {
    check_silence();
    close_gone(now - silence_check_interval);  // Under steady load the socket is never drained.
  }
  if (!router_.behind()) return next_silence_check_;
  if (now >= next_catch_up_) {
    next_catch_up_ = now + catch_up_interval;
    router_.revisit();
  }
  return next_catch_up_;
}

void Listener::review_rights() {
  std::vector<std::pair<LinkId, Error>> outcasts;
  for (const auto& [id, link] : links_) {
    if (const std::optional<Error> why = denial_of(link.info)) {
      outcasts.emplace_back(id, *why);
    } else if (link.info.rights.name() != link.info.principal) {
      outcasts.emplace_back(id, Error(ErrorCode::unreachable, "its key has been given another name"));
    }
  }
  for (const auto& [id, why] : outcasts) expel(id, why);
}

void Listener::say_bye() {
  for (const auto& [id, link] : links_) part_from(id, link, "this side is shutting down");
  router_.linger();
}

void Listener::part_from(LinkId id, const Link& link, std::string_view why) {
  if (!gone_.contains(id)) router_.flush(link.connection);
  send(id, wire::encode_frame(wire::Bye{}).view());
  loop_.log.write(level_for(link.info), "link of ", quote(link.info.name), " ended: ", why);
  if (link.admitted) loop_.meter.link_ended(loop_.meter.left);
}

void Listener::on_frame(const std::string& connection, zmq::message_t& whole) {
  const auto known = by_connection_.find(connection);
  if (zap_ && known != by_connection_.end() && links_.at(known->second).key != ZapHandler::key_of(whole)) return;
  wire::Frame frame;
  try {
    frame = wire::decode_frame(whole.to_string_view());
  } catch (const Error& why) {
    if (known != by_connection_.end()) close(known->second, concat("it sent a malformed frame: ", why.what()));
    return send_rejection(connection, {ErrorCode::bad_message, concat("malformed frame: ", why.what())});
  }
  if (const auto* hello = frame.as<wire::Hello>()) {
    if (known != by_connection_.end()) close(known->second, "it said hello again");
    on_hello(connection, *hello, whole);
  } else if (known != by_connection_.end()) {
    on_link_frame(known->second, links_.at(known->second), frame, whole);
  } else {
    send_rejection(connection, {ErrorCode::unreachable, "it does not know this link, which must say hello"});
  }
}

void Listener::take_as_from(LinkId link, zmq::message_t whole) {
  const wire::Frame frame = wire::decode_frame(whole.to_string_view());
  if (frame.as<wire::SessionHeader>() == nullptr) throw Error(ErrorCode::bad_message, "it is not a session's");
  on_link_frame(link, links_.at(link), frame, whole);
}

void Listener::on_link_frame(LinkId id, Link& link, const wire::Frame& frame, zmq::message_t& whole) {
  link.info.heard = now_;
  link.said_silent = false;
  const auto* session = frame.as<wire::SessionHeader>();
  if (frame.as<wire::Bye>() != nullptr) {
    close(id, "it said bye", true);
  } else if (const auto* ping = frame.as<wire::Ping>()) {
    link.pinged = now_;
    send(id, wire::encode_frame(wire::Pong{ping->number}).view());
    if (link.admitted && link.info.role == wire::Role::tap && !gone_.contains(id))
      tap_point_.tell_count(link.connection);
  } else if (const auto* pong = frame.as<wire::Pong>(); pong != nullptr && pong->number != 0) {
    if (!gone_.contains(id)) router_.take_pong(link.connection, *pong);
  } else if (session != nullptr && !(link.info.wrote(*session) && session->principal == link.info.principal)) {
    expel(id, {ErrorCode::denied, "a frame's source must be the env that said hello"});
  } else if (link.admitted && link.info.role == wire::Role::env) {
    if (!frame.payload.empty()) loop_.poller.note_traffic();
    handler_.on_frame(id, frame, whole);
  }
}

void Listener::on_hello(const std::string& connection, const wire::Hello& hello, zmq::message_t& whole) {
  try {
    check_hello(hello);
  } catch (const Error& why) {
    return refuse(connection, hello.name, why);
  }
  LinkInfo info = LinkInfo::from(hello, zap_ && hello.ticket == 0 ? zap_->rights_of(whole) : Rights());
  info.timeout = std::min(wire::from_milliseconds(hello.timeout_ms), longest_timeout);
  info.heard = now_;
  std::optional<Error> refusal = info.ticket != 0 ? check_ticket(info, whole) : denial_of(info);
  if (!refusal) refusal = lack_of_room_for(info);
  if (refusal) return refuse(connection, info.name, *refusal);

  const LinkId id = loop_.link_ids.next();
  const int descriptor = zmq_msg_get(whole.handle(), ZMQ_SRCFD);
  if (!router_.reaper().link_opened(descriptor)) gone_[id] = now_;
  router_.note_greeting(whole);
  ++links_by_principal_[info.principal];
  links_[id] = {.connection = connection,
                .key = std::string(zap_ ? ZapHandler::key_of(whole) : ""),
                .info = info,
                .descriptor = descriptor,
                .pinged = now_};
  next_silence_check_ = std::min(next_silence_check_, now_ + check_interval_for(info));
  by_connection_[connection] = id;
  by_descriptor_.emplace(descriptor, id);
  loop_.log.write(level_for(info), "link of ", quote(info.name), " opened", origin_of(whole, info));
  if (info.role == wire::Role::env) return handler_.on_hello(id, info);
  waiting_taps_.insert(id);
}

std::optional<Error> Listener::check_ticket(const LinkInfo& far_end, zmq::message_t& hello) const {
  if (guests_.admits(far_end, zap_ ? key_from_hex(ZapHandler::key_of(hello)) : "")) return std::nullopt;
  return Error(ErrorCode::denied, "it expects no such shortcut");
}

std::optional<Error> Listener::denial_of(const LinkInfo& far_end) const {
  const Rights& rights = far_end.rights;
  if (rights.removed()) return Error(ErrorCode::denied, "no permit has this key");
  if (far_end.role == wire::Role::tap)
    return rights.may_tap() ? std::nullopt : std::optional(rights.denial("tap", "tap"));
  if (!rights.may_be(far_end.name)) return rights.denial(concat("take the env name ", quote(far_end.name)), "envs");
  if (self_.role == wire::Role::env && !rights.may_talk_to(self_.name)) {
    return rights.denial(concat("talk to env ", quote(self_.name)), "talk_to");
  }
  return std::nullopt;
}

// The last tenth is kept for keys with few links, so that no key can shut the others out.
std::optional<Error> Listener::lack_of_room_for(const LinkInfo& far_end) {
  constexpr std::size_t few = 4;
  const std::size_t most = router_.reaper().max_links();
  const auto own = links_by_principal_.find(far_end.principal);
  const bool has_many = zap_ && own != links_by_principal_.end() && own->second >= few;
  if (links_.size() < (has_many ? most - most / 10 : most)) return std::nullopt;
  return Error(ErrorCode::overloaded, concat("it has ", links_.size(), " links, and may have no more",
                                             has_many ? " of this key" : "", " (ulimit -n)"));
}

void Listener::refuse(const std::string& connection, std::string_view name, const Error& why) {
  loop_.log.info("link of ", quote(name), " refused: ", why.what());
  ++loop_.meter.refused;
  send_rejection(connection, why);
}

void Listener::expel(LinkId id, const Error& why) {
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  const std::string connection = found->second.connection;
  close(id, why.what(), why.code() == ErrorCode::denied);  // Nobody is to wait for one that may not return.
  send_rejection(connection, why);
}

// The reports on earlier connections with this descriptor were all read before the link opened, so this is its own.
void Listener::on_hang_up(int descriptor) {
  const auto [first, last] = by_descriptor_.equal_range(descriptor);
  for (auto each = first; each != last; ++each) {
    gone_.try_emplace(each->second, now_);
    tap_point_.detach(links_.at(each->second).connection);
    router_.forget(links_.at(each->second).connection);
  }
  router_.revisit();
}

void Listener::close_gone(TimePoint heard_before) {
  if (gone_.empty()) return;
  std::vector<LinkId> read_out;
  for (const auto& [id, since] : gone_) {
    if (std::max(since, links_.at(id).info.heard) < heard_before) read_out.push_back(id);
  }
  for (const LinkId id : read_out) close(id, "its connection closed");
}

void Listener::check_silence() {
  Duration interval = silence_check_interval;
  std::vector<LinkId> dead;
  std::vector<std::pair<LinkId, Duration>> silent;
  for (auto& [id, link] : links_) {
    const LinkInfo& info = link.info;
    interval = std::min(interval, check_interval_for(info));
    const Duration silence = silence_of(id, link);
    if (silence >= info.timeout || link.overrun) {
      dead.push_back(id);
      continue;
    }
    if (silence >= 2 * info.heartbeat && link.admitted && info.role == wire::Role::env &&
        !std::exchange(link.said_silent, true))
      silent.emplace_back(id, silence);
    // It finds a close whose hint was missed, and is heard by a dialler whose own pings wait behind a long frame.
    if (now_ - info.heard >= info.timeout / 5 || now_ - link.pinged >= info.heartbeat + info.heartbeat / 4)
      send(id, wire::encode_frame(wire::Ping{}).view());
  }
  next_silence_check_ = now_ + interval;
  for (const auto& [id, silence] : silent) handler_.on_silent(id, silence);
  for (const LinkId id : dead) {
    if (links_.contains(id)) close(id, links_.at(id).overrun ? "it does not read" : "it fell silent");
  }
}

// Once the connection has gone, its descriptor may be another's.
Duration Listener::silence_of(LinkId id, const Link& link) const {
  const Duration between_frames = now_ - link.info.heard;
  if (between_frames < std::min(2 * link.info.heartbeat, link.info.timeout) || gone_.contains(id))
    return between_frames;
  return std::min(between_frames, since_last_byte(link.descriptor));
}

void Listener::close(LinkId id, std::string_view why, bool on_purpose) {
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  const LinkInfo info = found->second.info;
  if (found->second.admitted) loop_.meter.link_ended(on_purpose ? loop_.meter.left : loop_.meter.lost);
  loop_.log.write(level_for(info), "link of ", quote(info.name), " ended: ", why);
  forget(id);
  if (info.role == wire::Role::env) handler_.on_closed(id, info, on_purpose);
}

void Listener::forget(LinkId id) {
  const auto entry = links_.extract(id);
  const Link& link = entry.mapped();
  const auto [first, last] = by_descriptor_.equal_range(link.descriptor);
  by_descriptor_.erase(std::find_if(first, last, [id](const auto& each) { return each.second == id; }));
  by_connection_.erase(link.connection);
  if (--links_by_principal_.at(link.info.principal) == 0) links_by_principal_.erase(link.info.principal);
  gone_.erase(id);
  waiting_taps_.erase(id);
  tap_point_.detach(link.connection);
  router_.forget(link.connection);
  router_.reaper().link_ended(link.descriptor);
  handler_.on_forgotten(id);
}

void Listener::send_rejection(const std::string& connection, const Error& why) {
  const wire::Reject rejection{.code = to_string(why.code()), .text = why.what()};
  router_.send_or_drop(connection, zmq::message_t(wire::encode_frame(rejection).view()));
}

}  // namespace askbus::net
