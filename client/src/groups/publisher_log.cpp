#include "groups/publisher_log.hpp"

#include <algorithm>

namespace askbus::detail {
namespace {

/// Longer than a publisher goes on sending a publication again.
constexpr Duration memory = 2 * wire::resend_horizon;

}  // namespace

std::uint64_t& PublisherLog::last_number(const EnvId& env) {
  session_opened(env);  // The entry may have been made since, for a number that came by way of a broker.
  return entries_[key_of(env)].last_number;
}

bool PublisherLog::advance(const EnvId& env, std::uint64_t number, TimePoint now) {
  Entry& entry = entries_.try_emplace(key_of(env), Entry{.forget_at = now + memory}).first->second;
  next_review_ = std::min(next_review_, entry.forget_at);
  return std::exchange(entry.last_number, std::max(entry.last_number, number)) < number;
}

void PublisherLog::session_opened(const EnvId& env) {
  if (const auto found = entries_.find(key_of(env)); found != entries_.end())
    found->second = {found->second.last_number};
}

void PublisherLog::session_ended(const EnvId& env, bool said_goodbye, TimePoint heard, TimePoint now) {
  const auto found = entries_.find(key_of(env));
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  entry.known_since = heard - options_.reconnect_grace;
  entry.forget_at = now + memory;
  entry.doubt_at = said_goodbye ? never : std::min(after(now, options_.peer_timeout), entry.forget_at);
  next_review_ = std::min({next_review_, entry.doubt_at, entry.forget_at});
}

bool PublisherLog::review(const BrokerLinks& links, TimePoint now) {
  if (now < next_review_) return false;
  next_review_ = never;
  bool vanished = false;
  for (auto& [key, entry] : entries_) {
    if (entry.doubt_at <= now) {
      entry.doubt_at = never;
      // A broker that has been there all along reports the publishers that vanish.
      const auto saw_it = [&](LinkId broker) { return links.find(broker)->up_since <= entry.known_since; };
      vanished = vanished || std::ranges::none_of(links.brokers_up(), saw_it);
    }
    if (entry.forget_at > now) next_review_ = std::min({next_review_, entry.doubt_at, entry.forget_at});
  }
  std::erase_if(entries_, [now](const auto& each) { return each.second.forget_at <= now; });
  return vanished;
}

}  // namespace askbus::detail
