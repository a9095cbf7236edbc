#pragma once

#include <functional>

#include "news_feed.hpp"

namespace askbus::broker {

/// Who has joined each service and topic, and who follows it. It tells followers of members, members when their
/// followers have heard, and subscribers of publishers that vanish. That a member has left, followers learn from the
/// member. It has no socket and no clock.
class Groups {
 public:
  Groups(InboundLinks& links, std::string cluster, Duration reconnect_grace, TimePoint now);

  /// The env has its name. Whatever another run left under that name is over.
  void on_admitted(LinkId link, const LinkInfo& info);

  /// From an env that has been admitted. Ignores the kinds of frame that are not about groups.
  void on_frame(const std::string& name, const wire::Frame& frame);

  /// Unless it left on purpose, the env has time to tell its listings again.
  void on_closed(const std::string& name, bool on_purpose, Duration silence);

  /// The rules have changed: expels the members that they no longer allow.
  void review_rights();

  /// Also to be called when links have drained. Returns when to call it next.
  TimePoint tick(TimePoint now);

 private:
  struct Env {
    LinkInfo info;
    NewsFeed feed;
    std::map<std::uint64_t, Serial> listings = {};  ///< By the env's own ids.
    Duration lease = {};
    TimePoint heard = {};  ///< On the last link that closed.
  };

  /// What becomes of the listings of a link that broke, unless they are told again.
  struct Expiry {
    enum class Stage : std::uint8_t { grace_over, timed_out, forgotten };
    std::string env;
    LinkId link;
    Stage stage;
  };

  void take(Env& env, const wire::Frame& frame);
  void join(Env& env, const wire::Join& request);
  void announce(Serial serial);
  void follow(Env& env, const wire::Follow& request);
  void list(Env& env, std::uint64_t id);
  void pass_on(const Env& publisher, const wire::Gap& gap);
  void refuse(const Env& env, std::uint64_t id, const Error& why);

  /// Gives the serial, and the link that the listing was told on before, if it was.
  std::pair<Serial, std::optional<LinkId>> enter(Env& env, std::uint64_t id, wire::GroupKind kind,
                                                 std::string_view name, bool joins);
  void remove(Env& env, std::uint64_t id);
  void remove(const std::string& name, bool on_purpose);
  void expire(const Expiry& expiry);
  void report_vanished(const Env& publisher, const std::vector<Serial>& listings);
  void warn_subscribers(const LinkInfo& publisher, std::vector<std::string> topics, TimePoint subscribed_by);

  /// For what concerns subscribers that may not be back yet.
  void when_complete(std::function<void()> job);

  void settle(Serial serial);
  void release_joins(Env& env, TimePoint now);
  NewsFeed& feed_of(const std::string& env);
  void send_news();

  InboundLinks& links_;
  std::string cluster_;
  Duration reconnect_grace_;
  TimePoint now_;
  TimePoint complete_;  // Until then, envs of an earlier broker may be on their way back.

  ListingTable table_;
  std::map<std::string, Env> envs_;
  std::set<Serial> early_;  // To be settled when the directory is complete.
  std::vector<std::function<void()>> early_jobs_;
  std::multimap<TimePoint, Expiry> expiries_;
  std::uint64_t last_term_ = 0;

  std::set<std::string> with_news_;  // Envs whose feed has something to send,
  std::set<std::string> awaited_;    // and those that joins may be waiting for.
  TimePoint next_release_ = never;
};

}  // namespace askbus::broker
