#pragma once

#include <deque>
#include <unordered_map>

#include "listing_table.hpp"

namespace askbus::broker {

/// What a broker has yet to tell one env about groups, and what that env has yet to confirm. News waits here, as
/// references to listings, while the link is congested: so there is never more of it than there are listings to tell
/// of, and it cannot overrun the link.
class NewsFeed {
 public:
  NewsFeed(InboundLinks& links, ListingTable& table) : links_(links), table_(table) {}

  /// The env tells its listings again on each link, so only gaps carry over.
  void set_link(std::optional<LinkId> link);
  [[nodiscard]] std::optional<LinkId> link() const { return link_; }

  void add_member(Serial follow, Serial join);
  void add_list(Serial follow, std::vector<Serial> joins);
  void add_expelled(Serial follow, std::string_view member);
  void add_settled(Serial listing);
  void add_gap(const wire::Gap& gap);
  void add_sync(std::uint64_t number) { sync_ = number; }

  /// Answers the request `id` with `envs`, and then with every member of every group.
  void add_census(std::uint64_t id, const std::vector<wire::Member>& envs);
  [[nodiscard]] std::size_t censuses() const { return censuses_.size(); }

  /// Sends what the link has room for. Returns whether more is left.
  bool send(TimePoint now);

  /// Has `join` wait until the env has heard the news so far, or if it is not `told` at all, until the env has been
  /// silent for `lease`. Returns false if it has been already.
  bool await(Serial join, bool told, Duration lease, TimePoint now);

  /// The env has spoken, and so may have a new lease.
  void renew() { silent_since_ = never; }
  void heard(std::uint64_t number);

  /// Removes and returns the joins that need wait no longer.
  std::vector<Serial> take_released(TimePoint now);
  [[nodiscard]] TimePoint next_release() const { return waits_.empty() ? never : waits_.front().deadline; }

 private:
  /// For one listing.
  struct News {
    std::vector<Serial> joins;
    wire::Buffer expelled;
    bool members = false;  ///< Even if there are none.
    bool settled = false;
  };

  struct Census {
    std::uint64_t id;
    std::deque<wire::Buffer> envs = {};  ///< In frames.
    Serial last_told = 0;
  };

  struct Gap {
    std::string env;
    std::uint64_t incarnation = 0;
    std::string topic;
    std::uint64_t count = 0;
    std::uint64_t publication = 0;
    std::uint64_t number = 0;
  };

  struct Wait {
    Serial join = 0;
    TimePoint deadline;
    std::uint64_t number = 0;  ///< That must be heard. 0 until the news has been sent.
  };

  News& news_for(Serial listing);
  void send_news(Serial serial, const News& news, TimePoint now);
  void send_gap(Gap& gap);
  bool send_part_of(Census& census);
  void send(const wire::Header& header, std::string_view payload = {});

  InboundLinks& links_;
  ListingTable& table_;
  std::optional<LinkId> link_;

  std::deque<Serial> order_;
  std::unordered_map<Serial, News> news_;
  std::deque<Census> censuses_;
  std::deque<Gap> gaps_;
  std::size_t gaps_sent_ = 0;
  std::optional<std::uint64_t> sync_;

  std::uint64_t last_sent_ = 0;
  std::uint64_t last_heard_ = 0;
  std::deque<Wait> waits_;
  std::size_t unsent_waits_ = 0;  // At the end of those.
  TimePoint silent_since_ = never;
};

}  // namespace askbus::broker
