#pragma once

#include "audit.hpp"

namespace askbus::simulation {

/// Follows every publication to every subscriber that it is owed to. Readers and envs go by number.
class TopicAudit {
 public:
  TopicAudit(World& world, Audit& audit) : world_(world), audit_(audit) {}

  void subscribed(std::uint64_t reader, const EnvId& env, const std::string& pattern);

  /// With no pattern, the reader has ended.
  void unsubscribed(std::uint64_t reader, std::string_view pattern = {});

  /// Returns its number.
  std::size_t published(const EnvId& env, const std::string& topic);

  void received(std::uint64_t reader, std::size_t number, std::string_view topic);
  void missed(std::uint64_t reader, const Missed& missed);
  void dead_letter(const EnvId& env, const DeadLetter& dead);

  /// What can be judged only when all is quiet.
  void check_books();

  [[nodiscard]] std::size_t count() const { return publications_.size(); }

 private:
  struct Publication {
    EnvId publisher;
    std::string topic;
    TimePoint time;
    Weather weather;
    bool unconfirmed;  ///< Its publisher's lease had run out.
  };

  struct Reader {
    EnvId env;
    std::map<std::string, std::size_t> patterns = {};  ///< With the number of the last publication before each.
    std::set<std::size_t> received = {};
    std::map<std::uint64_t, std::size_t> latest = {};  ///< By publisher.
    std::map<std::string, std::uint64_t> exact = {};   ///< By topic.
    std::map<std::string, TimePoint> warned = {};      ///< When it last got an inexact Missed, by topic or pattern.

    /// While it had no subscription. They have come by an old one, of which the next knows nothing.
    std::set<std::size_t> received_early = {};
  };

  void check_books(std::uint64_t number, const Reader& reader);
  [[nodiscard]] bool lacks_an_unconfirmed_one(const Reader& reader, const std::string& pattern) const;
  [[nodiscard]] bool must_arrive(const Publication& publication, const Reader& reader) const;
  [[nodiscard]] bool is_beyond_knowing(const Publication& publication, const Reader& reader) const;

  World& world_;
  Audit& audit_;
  std::deque<Publication> publications_;
  std::map<std::uint64_t, Reader> readers_;
};

}  // namespace askbus::simulation
