#include "news_feed.hpp"

#include <limits>
#include <ranges>

namespace askbus::broker {
namespace {

constexpr std::uint64_t never_heard = std::numeric_limits<std::uint64_t>::max();

}  // namespace

void NewsFeed::set_link(std::optional<LinkId> link) {
  link_ = link;
  order_.clear();
  news_.clear();
  censuses_.clear();
  sync_.reset();
  gaps_sent_ = unsent_waits_ = 0;
  for (Wait& wait : waits_) wait.number = never_heard;
}

void NewsFeed::add_member(Serial follow, Serial join) {
  News& news = news_for(follow);
  if (news.joins.size() == news.joins.capacity()) {
    std::erase_if(news.joins, [this](Serial each) { return table_.find(each) == nullptr; });
    news.joins.reserve(2 * news.joins.size());
  }
  news.joins.push_back(join);
  news.members = true;
}

void NewsFeed::add_list(Serial follow, std::vector<Serial> joins) {
  News& news = news_for(follow);
  news.joins = std::move(joins);
  news.members = true;
}

void NewsFeed::add_expelled(Serial follow, std::string_view member) { news_for(follow).expelled.write(member); }

void NewsFeed::add_settled(Serial listing) { news_for(listing).settled = true; }

void NewsFeed::add_gap(const wire::Gap& gap) {
  constexpr std::size_t most_gaps = 1024;
  if (gaps_.size() < most_gaps) {
    gaps_.push_back({std::string(gap.env), gap.incarnation, std::string(gap.topic), gap.count, gap.publication});
    return;
  }
  // One for all of the env's subscriptions stands for the rest.
  gaps_.resize(most_gaps);
  gaps_sent_ = std::min(gaps_sent_, most_gaps);
  gaps_.emplace_back();
}

void NewsFeed::add_census(std::uint64_t id, const std::vector<wire::Member>& envs) {
  Census& census = censuses_.emplace_back(Census{.id = id});
  for (const wire::Member& env : envs) {
    if (census.envs.empty() || census.envs.back().size() >= wire::full_frame) census.envs.emplace_back();
    wire::write_member(census.envs.back(), env);
  }
}

bool NewsFeed::send(TimePoint now) {
  if (!link_) return false;
  const auto has_room = [this] { return !links_.congested(*link_); };
  for (; !order_.empty() && has_room(); order_.pop_front()) {
    send_news(order_.front(), news_.extract(order_.front()).mapped(), now);
  }
  if (!order_.empty()) return true;

  for (Wait& wait : waits_ | std::views::reverse | std::views::take(std::exchange(unsent_waits_, 0))) {
    if (wait.number == 0) wait.number = last_sent_;
  }
  if (sync_) send(wire::Sync{*std::exchange(sync_, std::nullopt)});
  while (gaps_sent_ < gaps_.size() && has_room()) send_gap(gaps_[gaps_sent_++]);
  while (!censuses_.empty() && has_room()) {
    if (send_part_of(censuses_.front())) censuses_.pop_front();
  }
  return gaps_sent_ < gaps_.size() || !censuses_.empty();
}

bool NewsFeed::await(Serial join, bool told, Duration lease, TimePoint now) {
  silent_since_ = std::min(silent_since_, now);
  const TimePoint deadline = silent_since_ + lease;
  if (deadline <= now) return false;
  waits_.push_back({.join = join, .deadline = deadline, .number = told ? 0 : never_heard});
  ++unsent_waits_;
  return true;
}

void NewsFeed::heard(std::uint64_t number) {
  last_heard_ = std::max(last_heard_, std::min(number, last_sent_));
  for (; gaps_sent_ > 0 && gaps_.front().number <= last_heard_; --gaps_sent_) gaps_.pop_front();
}

std::vector<Serial> NewsFeed::take_released(TimePoint now) {
  const auto is_over = [&](const Wait& wait) {
    return wait.deadline <= now || (wait.number != 0 && wait.number <= last_heard_);
  };
  std::vector<Serial> joins;
  for (; !waits_.empty() && is_over(waits_.front()); waits_.pop_front()) joins.push_back(waits_.front().join);
  return joins;
}

NewsFeed::News& NewsFeed::news_for(Serial listing) {
  // Listings can come and go for ever behind a link that takes nothing.
  if (order_.size() >= 2 * wire::max_listings) {
    std::erase_if(order_, [this](Serial each) { return table_.find(each) == nullptr && news_.erase(each) > 0; });
  }
  const auto [entry, is_new] = news_.try_emplace(listing);
  if (is_new) order_.push_back(listing);
  return entry->second;
}

void NewsFeed::send_news(Serial serial, const News& news, TimePoint now) {
  const Listing* const listing = table_.find(serial);
  if (listing == nullptr || listing->rights.removed()) return;
  if (!news.expelled.empty()) send(wire::Members{listing->id, ++last_sent_, 1}, news.expelled.view());
  wire::Buffer members;
  const auto send_members = [&] { send(wire::Members{listing->id, ++last_sent_}, std::exchange(members, {}).view()); };
  for (const Serial each : news.joins) {
    if (const Listing* const join = table_.find(each)) join->write_member(members, now);
    if (members.size() >= wire::full_frame) send_members();
  }
  if (news.members) send_members();
  if (news.settled) send(wire::Settled{.id = listing->id, .term = listing->term});
}

void NewsFeed::send_gap(Gap& gap) {
  gap.number = ++last_sent_;
  send(wire::Gap{gap.env, gap.incarnation, gap.topic, gap.count, gap.publication, gap.number});
}

// Returns whether that was the last.
bool NewsFeed::send_part_of(Census& census) {
  if (!census.envs.empty()) {
    send(wire::Members{.id = census.id}, census.envs.front().view());
    census.envs.pop_front();
    return false;
  }
  wire::Buffer members;
  auto each = table_.all().upper_bound(census.last_told);
  for (; each != table_.all().end() && members.size() < wire::full_frame; ++each) {
    census.last_told = each->first;
    if (each->second.state == Listing::State::live) members.write(each->second.member.view());
  }
  send(wire::Members{.id = census.id}, members.view());
  if (each != table_.all().end()) return false;
  send(wire::Settled{.id = census.id});
  return true;
}

void NewsFeed::send(const wire::Header& header, std::string_view payload) {
  links_.send(*link_, wire::encode_frame(header, payload).view());
}

}  // namespace askbus::broker
