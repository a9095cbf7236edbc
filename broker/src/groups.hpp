#pragma once

#include <deque>
#include <map>
#include <set>

#include "link.hpp"

namespace askbus::broker {

/// Who has joined each service and topic, and who follows it. It tells followers of members, and members when their
/// followers have heard. That a member has left, followers learn from the member. It has no socket and no clock.
class Groups {
 public:
  Groups(InboundLinks& links, std::string cluster, Duration reconnect_grace, TimePoint now);

  /// Ignores the kinds of frame that are not about groups.
  void on_frame(LinkId link, const LinkInfo& env, const wire::Frame& frame);

  /// Unless it left on purpose, the env has the reconnect grace to tell its listings again.
  void on_closed(LinkId link, bool on_purpose);

  /// Answers the listing `id` with these envs, and then every member of every group.
  void list(LinkId link, std::uint64_t id, const std::vector<wire::Member>& envs);
  void refuse(LinkId link, std::uint64_t id, const Error& why);

  /// The rules have changed: expels the members that they no longer allow.
  void review_rights();

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

 private:
  using Key = std::tuple<std::string, std::uint64_t, std::uint64_t>;  // The env's name and incarnation, and its id.
  using Following = std::tuple<std::string, std::uint64_t, wire::GroupKind, std::string>;  // The env, and a group.
  using Serial = std::uint64_t;
  using Serials = std::set<Serial>;

  struct Listing {
    Key key;
    LinkId link;
    wire::GroupKind kind;
    std::string name;
    bool joins;
    Rights rights;

    wire::Buffer member = {};  ///< Of a join: as followers are told of it,
    std::size_t awaited = 0;   ///< and how many have yet to say that they heard.

    std::uint64_t told = 0;                                     ///< Of a follow: the number of its latest news,
    std::deque<std::pair<std::uint64_t, Serial>> unheard = {};  ///< and the joins that wait for each number.

    [[nodiscard]] std::uint64_t id() const { return std::get<2>(key); }
    [[nodiscard]] Following following() const { return {std::get<0>(key), std::get<1>(key), kind, name}; }
  };

  struct Group {
    Serials joins;
    Serials follows;
  };
  using Table = std::map<std::string, Group>;

  void join(LinkId link, const LinkInfo& env, const wire::Join& request);
  void follow(LinkId link, const LinkInfo& env, const wire::Follow& request);
  std::pair<Serial, bool> enter(Listing listing);
  void remove(Serial serial);
  void remove_all(LinkId link);
  void heard(Listing& follow, std::uint64_t number);
  void tell(Listing& follow, std::string_view members, bool expelled = false);
  [[nodiscard]] static std::optional<Error> denial_of(const Listing& join);
  void settle(Serial serial);
  [[nodiscard]] std::optional<Serial> find(const LinkInfo& env, std::uint64_t id) const;
  [[nodiscard]] std::vector<Serial> counterparts(const Listing& listing);
  Table& table_of(const Listing& listing);

  InboundLinks& links_;
  std::string cluster_;
  Duration reconnect_grace_;
  TimePoint now_;
  TimePoint complete_;  // Until then, envs of an earlier broker may be on their way back.

  Serial last_serial_ = 0;
  std::map<Serial, Listing> listings_;
  std::map<Key, Serial> by_key_;
  std::map<LinkId, Serials> by_link_;
  Table services_;
  Table topics_;
  Table patterns_;
  Serials early_;  // To be settled when the directory is complete.
  std::deque<std::pair<TimePoint, LinkId>> broken_links_;
  std::map<Serial, TimePoint> awaiting_;  // Joins, and when they stop waiting for their followers.
  std::map<Following, std::size_t> follows_;
};

}  // namespace askbus::broker
