#pragma once

#include <askbus/address.hpp>

#include <functional>
#include <map>

#include "ask/transport.hpp"

namespace askbus::detail {

/// The number of the last publication that came from each other env. It outlasts their session, since a publisher sends
/// again what it cannot know to have arrived. It belongs to the poll loop.
class PublisherLog {
 public:
  explicit PublisherLog(const EnvOptions& options) : options_(options) {}

  /// For an env that has a session. It is valid until that ends.
  std::uint64_t& last_number(const EnvId& env);

  /// For a number that comes by way of a broker. Returns whether it is new.
  bool advance(const EnvId& env, std::uint64_t number, TimePoint now);

  void session_opened(const EnvId& env);
  void session_ended(const EnvId& env, bool said_goodbye, TimePoint heard, TimePoint now);

  /// To be called about once a heartbeat. Returns whether a publisher is gone, and no broker can say what it held.
  bool review(const BrokerLinks& links, TimePoint now);

 private:
  using Key = std::pair<std::uint64_t, std::string>;

  struct Entry {
    std::uint64_t last_number = 0;
    TimePoint known_since = {};  ///< Any broker that has been up since then has heard of the publisher.
    TimePoint doubt_at = never;
    TimePoint forget_at = never;
  };

  static Key key_of(const EnvId& env) { return {env.incarnation, env.name}; }

  const EnvOptions& options_;

  std::map<Key, Entry> entries_;
  TimePoint next_review_ = never;
};

}  // namespace askbus::detail
