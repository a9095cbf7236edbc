#pragma once

#include <set>

#include "remote/intake.hpp"
#include "remote/line.hpp"
#include "remote/links.hpp"
#include "remote/session.hpp"

namespace askbus::remote {

/// Joins one Session to its peer's outbox, to the inboxes and to the links, and settles what is left when it ends.
/// It belongs to the poll loop.
class Conversation final : Session::Wire {
 public:
  Conversation(std::shared_ptr<Peer> peer, Links& links, PublisherLog& publishers, std::uint64_t token, TimePoint now);

  [[nodiscard]] const std::shared_ptr<Peer>& peer() const { return peer_; }
  [[nodiscard]] bool has_ended() const { return session_.ending() != nullptr; }

  /// Returns false if the frame is for a session after this one, which has ended.
  bool receive(LinkId route, const wire::SessionHeader& header, std::string_view envelopes, TimePoint now);

  /// Sends what there is to send.
  void pump(TimePoint now);

  /// Whether pump() left a frame open that senders are still filling, and must be called again without waiting.
  [[nodiscard]] bool filling() const { return filling_; }

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

  void link_came_up(LinkId link, bool direct, TimePoint now);
  void link_went_down(LinkId link, bool direct, TimePoint now);
  void take_presence(LinkId broker, const wire::Presence& presence, TimePoint now);

  /// The alias means this peer until there is doubt that the peer is there.
  void adopt(std::shared_ptr<Alias> alias, TimePoint now);

  /// Whether an alias with the peer's name and this address, which may be empty, is known to mean the peer.
  [[nodiscard]] bool answers_to(const std::string& address) const;
  [[nodiscard]] bool in_contact() const { return session_.in_contact(); }

  /// Keeps `token` until all that has been posted so far is in inboxes, or the session ends.
  void keep_until_delivered(std::shared_ptr<void> token, TimePoint now);

  void count_against(std::shared_ptr<void> quota) { quota_ = std::move(quota); }

  /// Says goodbye once all is delivered.
  void leave(TimePoint now) { leaving_since_ = std::min(leaving_since_, now); }
  void abort(const Error& why) { session_.abort(why); }

  /// Once it has ended: fails the asks, makes dead letters of the rest, and tells the endpoints.
  void settle();

 private:
  struct Flush {
    std::shared_ptr<void> token;
    std::uint64_t frames;                   ///< Of the outbox.
    std::optional<std::uint64_t> sequence;  ///< Of the session, once those frames have gone.
    TimePoint began;
  };

  [[nodiscard]] std::vector<LinkId> routes() const override;
  void transmit(LinkId route, wire::SessionHeader header, std::string_view envelopes) override;

  void opened(const wire::SessionHeader& header);
  void say(wire::Envelope envelope);
  void send_what_was_said();
  void send(Batch batch);
  void refuse_oversized(const Batch& batch, const Error& why);
  [[nodiscard]] std::size_t largest_body() const;
  void review_flushes();
  void look_for_peer();
  void forget_aliases();
  void give_up(const Batch& batch, Outbox::Asks& asks, const Error& why) const;

  std::shared_ptr<Peer> peer_;
  detail::Runtime& runtime_;
  Links& links_;
  PublisherLog& publishers_;
  Session session_;
  TimePoint now_;
  std::optional<Intake> intake_;  // Once the session has opened.
  std::shared_ptr<void> quota_;
  Batch said_;
  std::vector<std::shared_ptr<Alias>> aliases_;
  std::set<std::string> found_at_;  // The addresses of the aliases that have meant the peer.
  std::deque<Flush> flushes_;
  std::vector<LinkId> heard_on_;
  std::set<LinkId> denied_by_;  // Brokers that are sure that they do not have the peer.
  std::optional<Error> too_large_;
  std::uint64_t last_posted_ = 0;  // The number of the last frame from the outbox,
  std::uint64_t last_retort_ = 0;  // and of the last that was said on receiving one.
  std::size_t reported_in_flight_ = 0;
  TimePoint next_report_;
  TimePoint leaving_since_ = never;
  bool ever_heard_ = false;
  bool filling_ = false;
  bool bounced_ = false;
  bool forbidden_ = false;  // By the rules of one of those brokers.
  bool troubled_ = false;
};

/// Fills in the names of the two envs, and of this one's key as `link` knows it.
void sign(wire::SessionHeader& header, const EnvId& self, const Links::Link& link, std::string_view to,
          std::uint64_t to_incarnation);

}  // namespace askbus::remote
