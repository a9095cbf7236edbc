#pragma once

#include "ask/runtime.hpp"
#include "exec/usage_count.hpp"
#include "remote/routing/route_policy.hpp"
#include "remote/shortcut/shortcut_driver.hpp"
#include "remote/shortcut/shortcut_leave.hpp"
#include "remote/shortcut/shortcut_policy.hpp"
#include "wire/fields.hpp"

namespace askbus::detail {

/// One open session's shortcut: it gets the brokers' leave, agrees with the peer on a way, and closes it again. The
/// session sees only one more route. docs/protocol.md gives the steps. It belongs to the poll loop.
class Shortcut {
 public:
  /// What all of an env's shortcuts share.
  struct Shared {
    ShortcutDriver* driver;  ///< Null if the env takes none.
    UsageCount begun = {};
    std::uint64_t last_wish = 0;
  };

  /// The parts of its session.
  struct Parts {
    Session& session;
    const Peer& peer;
    Links& links;
    RoutePolicy& routing;
    std::function<void(const wire::Envelope&)> send_control;
  };

  Shortcut(Parts parts, Shared& shared, std::string_view principal);
  ~Shortcut();
  Shortcut(const Shortcut&) = delete;
  Shortcut& operator=(const Shortcut&) = delete;

  /// After frames have come or gone.
  void review(TimePoint now) {
    if (policy_.note_frames(parts_.session.frames(), now) && stage_ == Stage::none && leads_) begin(now);
  }

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

  /// Throws bad_message.
  void take_invitation(std::string_view body, TimePoint now);

  void take_grant(LinkId broker, const wire::Grant& grant, TimePoint now);
  void on_broker_up(LinkId broker, TimePoint now);

  /// The broker will not have this env.
  void on_denied_by(LinkId broker, TimePoint now);

  /// Returns false if it is not the link that is awaited.
  bool on_up(LinkDriver& driver, LinkId link, const LinkInfo& far_end, ShortcutKind kind, TimePoint now);
  void on_down(const Error& why, bool on_purpose, TimePoint now);

 private:
  using Step = wire::Invitation::Step;

  enum class Stage : std::uint8_t { none, asking_brokers, offered, connecting, open };

  /// In the order in which the leader tries them.
  enum class Way : std::uint8_t { ring, call, be_called, no_more };

  void begin(TimePoint now);
  bool ask_for_leave(TimePoint now);
  void obey(ShortcutLeave::Verdict verdict, TimePoint now);
  void invite(TimePoint now);
  void take_offer(const wire::Invitation& offer, TimePoint now);
  void take_terms(const wire::Invitation& invitation);
  void try_next_way(TimePoint now);
  bool start(Way way, TimePoint now);
  void say(Step step, std::uint64_t ring = 0);
  void wait_in(Stage stage, Duration time, TimePoint now);
  void close(std::string_view why, bool failed, TimePoint now);
  void drop_link();
  [[nodiscard]] bool is_same_host() const { return peer_host_ == shared_.driver->host(); }

  const Parts parts_;
  Shared& shared_;
  const Runtime& runtime_ = parts_.peer.runtime();
  const EnvOptions& options_ = runtime_.options();
  const std::string principal_;
  const bool leads_;  // One side does, so that two offers never cross.
  ShortcutPolicy policy_{options_.heartbeat};

  Stage stage_ = Stage::none;
  TimePoint deadline_ = never;  // Of the stage. Once open: for the session to be on it.
  UsageCount::Use counted_;
  std::optional<ShortcutLeave> leave_;  // None if the session came from a direct link.
  std::size_t max_message_size_ = 0;    // Of the route that it came from, so that no route passes what another refuses.
  Duration round_trip_{};               // Likewise.

  TimePoint last_offer_;
  Ticket ticket_;
  std::uint64_t peer_host_ = 0;
  std::uint64_t peer_ring_ = 0;
  std::string peer_address_;
  Way next_way_ = Way::ring;
  std::optional<LinkId> link_;
};

}  // namespace askbus::detail
