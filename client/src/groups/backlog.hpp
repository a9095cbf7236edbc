#pragma once

#include <set>

#include "groups/publisher_state.hpp"

namespace askbus::detail {

/// The publications that one env has yet to accept, in order. In the place of those that are given up it keeps a count,
/// which takes their number: so if they did arrive, the env discards the count as a repeat, and what it is told is
/// exact. It is called under the mutex of its PublisherState.
class Backlog {
 public:
  struct Entry {
    std::uint64_t number = 0;
    std::shared_ptr<const Publication> publication = {};

    // Without one, it stands for `count` that were missed, or if that is 0 for an unknown number.
    std::shared_ptr<TopicState> topic = {};
    std::uint64_t count = 0;

    std::shared_ptr<const Burst> burst = {};  ///< In place of both, with the number of its last. It has been sent.
  };

  Backlog(PublisherState& state, EnvId env) : state_(state), env_(std::move(env)) {}

  void add(std::shared_ptr<const Publication> publication);

  /// Only while is_all_sent().
  void add_sent(const std::shared_ptr<const Burst>& burst);

  /// Puts an earlier one in its place. Returns false if a later one has been sent.
  bool insert(std::shared_ptr<const Publication> publication);

  /// With `why`, it is a dead letter too.
  void add_missed(const std::shared_ptr<const Publication>& publication, const Error* why);
  void add_unknown(TopicState& topic);

  /// Counts the oldest that have never been sent and that are `expendable` as missed, until no more than `bytes` are
  /// unsent.
  void shed(std::size_t bytes, const std::function<bool(const Publication&)>& expendable);

  /// The first that has not been sent in this session, or null.
  const Entry* next();
  void mark_sent();
  void accept(std::uint64_t number);
  void refuse(std::uint64_t number, const Error& why);

  /// The session has ended, so all is to be sent again.
  void rewind(std::uint64_t last_that_may_have_run, TimePoint now);

  /// Gives up those that were published by `time`, and with `in_doubt_too` all that may have arrived.
  /// Nothing may be on its way.
  void expire(TimePoint time, bool in_doubt_too, const Error& why);

  /// Counts for publications that may have arrived are no longer exact once the env cannot tell.
  void forget_doubts(TimePoint if_older_than);

  /// Empties it, and returns what the counts say.
  std::vector<Gap> take_gaps();

  /// Holds the gate until the publications that are here now are accepted or given up.
  void hold_until_delivered(Gate::Holder gate);

  [[nodiscard]] bool has_sent() const { return sent_ > 0; }
  [[nodiscard]] std::uint64_t last_sent() const { return last_sent_; }
  [[nodiscard]] bool has_unsent() const { return sent_ < entries_.size() || !earlier_.empty(); }
  [[nodiscard]] bool is_all_sent() const { return !has_unsent() && missed_.empty(); }
  [[nodiscard]] std::size_t size() const { return entries_.size() + more_in_bursts_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t unsent_bytes() const { return unsent_bytes_; }

 private:
  using Counts = std::map<TopicState*, Entry>;

  static void count(Counts& counts, const Entry& entry);
  static std::vector<Entry> in_order(Counts counts);

  void sort_in_earlier();
  void queue_missed();
  void keep(const Publication& publication);
  void let_go(const Publication& publication);
  void let_go(const Burst& burst);
  void split_bursts();
  void drop(const std::shared_ptr<const Publication>& publication, const Error& why);
  void release_gates();

  PublisherState& state_;
  const EnvId env_;
  std::deque<Entry, PoolAllocator<Entry>> entries_;
  std::vector<Entry> earlier_;  // They belong among those, and are sorted in all at once.
  Counts missed_;               // They come after the entries.
  std::size_t sent_ = 0;
  std::size_t more_in_bursts_ = 0;   // Than one for each.
  std::uint64_t last_accepted_ = 0;  // It may lie within a burst.
  std::size_t bytes_ = 0;
  std::size_t unsent_bytes_ = 0;
  std::uint64_t last_sent_ = 0;  // In any session.
  std::uint64_t last_in_doubt_ = 0;
  TimePoint in_doubt_since_ = never;
  std::deque<std::pair<std::uint64_t, Gate::Holder>> gates_;
};

}  // namespace askbus::detail
