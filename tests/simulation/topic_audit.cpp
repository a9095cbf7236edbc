#include "topic_audit.hpp"

#include "group_messages.hpp"
#include "groups/registration.hpp"
#include "names.hpp"

namespace askbus::simulation {

void TopicAudit::subscribed(std::uint64_t reader, const EnvId& env, const std::string& pattern) {
  world_.trace(env.name, "'s reader ", reader, " has subscribed to ", pattern);
  readers_[reader].env = env;
  readers_[reader].patterns.try_emplace(pattern, publications_.size());
}

void TopicAudit::unsubscribed(std::uint64_t reader, std::string_view pattern) {
  world_.trace("reader ", reader, " unsubscribes ", pattern);
  std::erase_if(readers_[reader].patterns, [&](const auto& each) { return pattern.empty() || each.first == pattern; });
}

std::size_t TopicAudit::published(const EnvId& env, const std::string& topic) {
  publications_.push_back({env, topic, world_.now(), audit_.weather(),
                           audit_.last_synced(env) + detail::lease_of(EnvOptions()) <= world_.now()});
  world_.trace(env.name, " publishes p", publications_.size(), " to ", topic);
  return publications_.size();
}

void TopicAudit::received(std::uint64_t reader, std::size_t number, std::string_view topic) {
  world_.trace("reader ", reader, " gets p", number);
  const Publication& publication = publications_.at(number - 1);
  Reader& state = readers_[reader];
  if (topic != publication.topic) audit_.fail(Promise::publications_once, "p", number, " has changed its topic");
  if (!state.received.insert(number).second) audit_.fail(Promise::publications_once, "p", number, " has arrived twice");
  if (const std::size_t before = std::exchange(state.latest[publication.publisher.incarnation], number);
      before > number)
    audit_.fail(Promise::publications_once, "p", number, " has arrived after p", before);
  if (state.patterns.empty()) state.received_early.insert(number);
  if (!state.patterns.empty() && audit_.is_healthy(publication.publisher) && audit_.is_healthy(state.env))
    audit_.check_wait(publication.time, "p", number);
}

void TopicAudit::missed(std::uint64_t reader, const Missed& missed) {
  world_.trace("reader ", reader, " has missed ", missed.count, missed.exact ? "" : " or more", " of ", missed.topic);
  Reader& state = readers_[reader];
  if (!missed.exact && audit_.keeps_sessions() && audit_.keeps_brokers() && !audit_.has_lost_a_broker() &&
      !lacks_an_unconfirmed_one(state, missed.topic))
    audit_.fail(Promise::exact_counts, "reader ", reader, " is warned of a loss that could have been ruled out");
  missed.exact ? void(state.exact[missed.topic] += missed.count) : void(state.warned[missed.topic] = world_.now());
  if (missed.exact && audit_.keeps_envs() && audit_.keeps_brokers()) {
    audit_.fail(Promise::nothing_missed, "reader ", reader, " has missed publications to ", missed.topic);
  }
}

void TopicAudit::dead_letter(const EnvId& env, const DeadLetter& dead) {
  if (dead.type != News::askbus_type_name()) return;
  if (!dead.message) return audit_.fail(Promise::no_silent_loss, "a publication's dead letter lacks the message");
  const std::size_t number = dead.message->as<News>().number;
  world_.trace(env.name, " buries p", number, " to ", dead.target, ": ", dead.text);
}

void TopicAudit::check_books() {
  for (const auto& [number, reader] : readers_) {
    if (!audit_.is_gone(reader.env)) check_books(number, reader);
  }
}

void TopicAudit::check_books(std::uint64_t number, const Reader& reader) {
  std::map<std::string, std::uint64_t> not_received;
  std::map<std::string, std::uint64_t> untold;
  for (std::size_t index = 0; index < publications_.size(); ++index) {
    const Publication& publication = publications_[index];
    if (reader.received.contains(index + 1)) continue;
    ++not_received[publication.topic];
    const auto is_owed = [&](const auto& each) {
      return each.second <= index && matches(each.first, publication.topic);
    };
    if (std::ranges::none_of(reader.patterns, is_owed)) continue;
    const auto covers = [&](const auto& each) {
      return each.second >= publication.time && matches(each.first, publication.topic);
    };
    const bool warned = std::ranges::any_of(reader.warned, covers);
    // A publisher that hears late of a new pattern cannot put its topics back in order, and one may have lacked
    // the only broker that the subscriber had.
    if (must_arrive(publication, reader) && !(warned && (publication.unconfirmed || audit_.has_lost_a_broker())))
      audit_.fail(Promise::nothing_missed, "p", index + 1, " never got to reader ", number);
    if (warned || is_beyond_knowing(publication, reader)) continue;
    const auto told = reader.exact.find(publication.topic);
    if (++untold[publication.topic] > (told == reader.exact.end() ? 0 : told->second))
      audit_.fail(Promise::arrives_or_missed, "reader ", number, " got neither p", index + 1, " nor a Missed for it");
  }
  for (const auto& [topic, count] : reader.exact) {
    if (count > not_received[topic])
      audit_.fail(Promise::exact_counts, "reader ", number, " is told of more of ", topic, " than it has missed");
  }
}

bool TopicAudit::lacks_an_unconfirmed_one(const Reader& reader, const std::string& pattern) const {
  for (std::size_t index = 0; index < publications_.size(); ++index) {
    const Publication& publication = publications_[index];
    if (publication.unconfirmed && matches(pattern, publication.topic) &&
        (!reader.received.contains(index + 1) || reader.received_early.contains(index + 1)))
      return true;
  }
  return false;
}

bool TopicAudit::must_arrive(const Publication& publication, const Reader& reader) const {
  if (publication.weather == Weather::one_bad_env)
    return !audit_.is_the_bad_env(publication.publisher) && !audit_.is_the_bad_env(reader.env);
  return publication.weather == Weather::calm || (publication.weather != Weather::wild && audit_.keeps_brokers());
}

// Its publisher has ended, and no broker that had heard from it since lived to tell.
bool TopicAudit::is_beyond_knowing(const Publication& publication, const Reader& reader) const {
  if (!audit_.is_gone(publication.publisher)) return false;
  const bool had_reached_it = reader.latest.contains(publication.publisher.incarnation);
  return audit_.last_synced(publication.publisher) < publication.time ||
         (!had_reached_it && audit_.last_broker_end() >= publication.time);
}

}  // namespace askbus::simulation
