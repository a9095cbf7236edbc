// Two envs' sessions, over routes that lose, repeat and reorder frames: each frame is accepted once and in order, and
// what is acknowledged has been accepted. Once a frame has been forged, each side must still keep its own books.
#include <set>

#include "choices.hpp"
#include "fuzz.hpp"
#include "remote/session/session.hpp"
#include "text.hpp"

namespace askbus::fuzz {
namespace {

using namespace std::chrono_literals;
using detail::Session;
using Header = wire::SessionHeader;

constexpr std::array both_routes{LinkId{1}, LinkId{2}};

struct Packet {
  LinkId route{};
  Header header;
  std::string envelopes;
};

/// What is true of both sides.
struct World {
  const EnvOptions options{};
  TimePoint now = TimePoint() + 1h;
  std::uint64_t last_token = 0;
  bool honest = true;
  bool vouched = false;
  std::set<std::string> accepted;
  std::set<std::string> never_ran;  ///< By their senders' word.
};

/// The session of one env, replaced when it ends, as the SessionManager does it.
class Side final : Session::Wire {
 public:
  explicit Side(World& world) : world_(world) {}

  Session& session() {
    if (!session_) {
      token_ = ++world_.last_token;
      accepted_ = acknowledged_ = 0;
      leaving_ = false;
      session_.emplace(static_cast<Wire&>(*this), world_.options, in_flight_, token_, world_.now);
    }
    return *session_;
  }

  void post() {
    session().open(world_.now);
    if (!session_->has_room() || leaving_) return;
    detail::Batch batch{.count = 1};
    batch.bytes.write(label(token_, session_->last_sent() + 1));
    session_->send(std::move(batch), world_.now);
  }

  void leave() {
    if (session().unacknowledged_bytes() > 0) return;
    leaving_ = true;
    session_->stop_accepting();
    session_->leave(world_.now);
  }

  void receive(const Packet& packet) {
    const Header& header = packet.header;
    if (header.token == 0 || (session_ && take(packet))) return;
    review();
    if (header.has(Header::reset)) return;
    if (header.peer_token != 0) return sent.push_back({packet.route, Session::reset_for(header), {}});
    session();
    take(packet);
  }

  void tick() {
    if (session_) require(session_->tick(world_.now) > world_.now, "a tick leaves nothing due");
  }

  /// Checks the books, and clears away a session that has ended.
  void review() {
    if (!session_) return;
    require(session_->acknowledged() >= acknowledged_, "an acknowledgement is never taken back");
    while (acknowledged_ < session_->acknowledged()) {
      const bool accepted = world_.accepted.contains(label(token_, ++acknowledged_));
      require(accepted || !world_.honest, "what is acknowledged has been accepted");
    }
    require(in_flight_.count.get() == session_->last_sent() - acknowledged_, "the rest is kept");
    if (session_->ending() == nullptr) return;
    for (const detail::Batch& batch : session_->take_unacknowledged()) {
      if (!session_->ending()->may_have_run()) world_.never_ran.emplace(batch.bytes.view());
    }
    session_.reset();
  }

  [[nodiscard]] bool is_idle() const { return !session_ || in_flight_.count.get() == 0; }
  [[nodiscard]] std::uint64_t token() const { return session_ ? token_ : 0; }

  std::deque<Packet> sent;

 private:
  static std::string label(std::uint64_t token, std::uint64_t sequence) { return concat(token, "#", sequence); }

  /// Returns false if the frame is for another session.
  bool take(const Packet& packet) {
    const Header& header = packet.header;
    const std::size_t sent_before = sent.size();
    const Session::Heard heard = session_->receive(packet.route, header, packet.envelopes.size(), world_.now);
    if (header.peer_token != token_) {
      require(heard != Session::Heard::envelopes && session_->acknowledged() == acknowledged_,
              "a frame without this side's token delivers and acknowledges nothing");
    }
    require(!header.has(Header::reset) || sent.size() == sent_before || session_->ending() != nullptr,
            "a reset is never answered");
    if (heard == Session::Heard::envelopes) accept(packet);
    session_->acknowledge(world_.now);
    return heard != Session::Heard::new_session;
  }

  void accept(const Packet& packet) {
    require(session_->is_open() && !leaving_, "only an open session accepts");
    require(packet.header.sequence == ++accepted_, "frames are accepted in order");
    const bool is_new = world_.accepted.insert(packet.envelopes).second;
    require(is_new || !world_.honest, "no frame is accepted twice, even by a later session");
  }

  [[nodiscard]] std::vector<LinkId> routes() const override { return {both_routes.begin(), both_routes.end()}; }

  [[nodiscard]] bool vouches(LinkId /*route*/) const override { return world_.vouched; }

  void transmit(LinkId route, Header header, std::string_view envelopes, const wire::SharedSpan& /*shared*/) override {
    require(header.ack <= accepted_, "only what was accepted is acknowledged");
    require(envelopes.empty() || (header.peer_token != 0 && envelopes == label(token_, header.sequence)),
            "envelopes go in an open session, under their own number");
    sent.push_back({route, header, std::string(envelopes)});
  }

  World& world_;
  detail::InFlight in_flight_;
  std::optional<Session> session_;
  std::uint64_t token_ = 0;
  std::uint64_t accepted_ = 0;
  std::uint64_t acknowledged_ = 0;
  bool leaving_ = false;
};

class Pair {
 public:
  explicit Pair(std::string_view input) : choose_(input), may_forge_(choose_.flag()) {
    world_.vouched = choose_.flag();
  }

  void run() {
    while (choose_.more()) {
      const bool flipped = choose_.flag();
      step(flipped ? second_ : first_, flipped ? first_ : second_);
      review();
    }
    if (!world_.honest) return;
    for (int beats = 0; !first_.is_idle() || !second_.is_idle(); ++beats) {
      require(beats < 100, "once the network is well, each frame is acknowledged or given up");
      deliver_all();
      pass(250ms);
    }
    deliver_all();
    for (const std::string& each : world_.never_ran)
      require(!world_.accepted.contains(each), "what is given up as not run has not run");
  }

 private:
  void step(Side& side, Side& other) {
    constexpr std::array<Duration, 6> times{10ms, 10ms, 250ms, 1s, 2s, 9s};
    switch (choose_.below(18)) {
      case 0:
      case 1:
      case 2: return side.post();
      case 3:
      case 4: return deliver_all();
      case 5: return pass(choose_.one_of(times));
      case 6: return side.session().route_lost(choose_.one_of(both_routes), world_.now);
      case 7: return side.session().route_gained(choose_.one_of(both_routes), world_.now);
      case 8: return side.session().peer_closed(choose_.one_of(both_routes), world_.now);
      case 9: return side.session().urge(world_.now);
      case 10:
        if (choose_.flag()) return side.leave();
        return side.session().abort({choose_.flag() ? ErrorCode::shutting_down : ErrorCode::denied, "ended", true});
      case 11: return may_forge_ ? forge(side, other) : void();
      case 12: return side.session().link_silent(choose_.one_of(both_routes), world_.now - 2s);
      case 13: return side.session().want_heartbeats(choose_.flag(), world_.now);
      default: return mishandle(side, other);
    }
  }

  /// Delivers one frame out of turn, loses it, or delivers it and keeps a copy for later.
  void mishandle(Side& from, Side& to) {
    if (from.sent.empty()) return;
    const auto place = from.sent.begin() + static_cast<std::ptrdiff_t>(choose_.below(256) % from.sent.size());
    const std::size_t fate = choose_.below(3);
    const Packet packet = fate == 2 ? *place : std::move(*place);
    if (fate != 2) from.sent.erase(place);
    if (fate != 1) to.receive(packet);
  }

  void forge(const Side& from, Side& to) {
    const auto near = [this](std::uint64_t right) { return choose_.below(4) < 3 ? right : choose_.number(); };
    world_.honest = false;
    to.receive({choose_.one_of(both_routes),
                {.max_message_size = near(mib),
                 .token = near(from.token()),
                 .peer_token = near(to.token()),
                 .flags = choose_.below(256),
                 .sequence = near(choose_.below(4)),
                 .ack = near(choose_.below(4)),
                 .features = choose_.below(32),
                 .heartbeat_ms = near(1000),
                 .window = near(0)},
                choose_.flag() ? "forged" : ""});
  }

  void deliver_all() {
    for (int rounds = 0; !first_.sent.empty() || !second_.sent.empty(); ++rounds) {
      require(rounds < 50, "the two sides do not answer each other without end");
      deliver(first_, second_);
      deliver(second_, first_);
    }
  }

  static void deliver(Side& from, Side& to) {
    for (const Packet& packet : std::exchange(from.sent, {})) {
      to.receive(packet);
      to.review();
    }
  }

  void pass(Duration time) {
    world_.now += time;
    first_.tick();
    second_.tick();
    review();
  }

  void review() {
    first_.review();
    second_.review();
  }

  Choices choose_;
  bool may_forge_;
  World world_;
  Side first_{world_};
  Side second_{world_};
};

}  // namespace

void try_input(std::string_view input) { Pair(input).run(); }

}  // namespace askbus::fuzz
