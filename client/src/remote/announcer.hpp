#pragma once

#include <map>
#include <set>

#include "remote/doorbell.hpp"
#include "remote/links.hpp"

namespace askbus::remote {

/// Tells each broker this env's listings, again whenever it reconnects, and makes one answer of theirs.
/// It belongs to the poll loop.
class Announcer {
 public:
  Announcer(Links& links, const EnvOptions& options, TimePoint now) : links_(links), options_(options), awake_(now) {}

  void take(Doorbell::Announcement announcement, TimePoint now);
  void broker_came_up(LinkId broker, TimePoint now);
  void broker_went_down(LinkId broker, TimePoint now);

  /// Ignores the kinds of frame that are not about listings. Throws an Error for one that is malformed.
  void take(LinkId broker, const wire::Frame& frame, TimePoint now);

  /// Asks the brokers to say when they have told all their news so far.
  void sync(TimePoint now);

  /// The time up to which some broker has done so.
  [[nodiscard]] TimePoint synced() const { return synced_; }

  /// Returns when to call it next. It must be called once a heartbeat at least.
  TimePoint review(TimePoint now);

 private:
  using Answer = std::optional<Error>;

  /// How a broker last accepted a listing.
  struct Acceptance {
    std::uint64_t incarnation = 0;
    std::uint64_t term = 0;
    std::uint64_t late_returns = 0;
  };

  struct Entry {
    std::weak_ptr<detail::Listing> listing;
    TimePoint complain_at;
    TimePoint stop_waiting_at = never;  ///< For the brokers that are slower than the first to accept.
    std::map<LinkId, Answer> answers = {};
    std::map<LinkId, Acceptance> ever_accepted = {};
    bool refused = false;
    TimePoint completed = never;
  };

  struct Broker {
    TimePoint lost = {};
    TimePoint synced = {};
    Duration last_absence = {};
    std::uint64_t late_returns = 0;  ///< Before each, a run of it may have come and gone without this env.
  };

  void tell(LinkId broker, const Entry& entry, TimePoint now);
  void sync(LinkId broker, TimePoint now);
  void note_synced(LinkId broker, TimePoint time);
  void take_members(LinkId broker, const wire::Members& news, std::string_view members);
  void take_acceptance(LinkId broker, Entry& entry, std::uint64_t term);
  [[nodiscard]] bool may_have_been_left_out(LinkId broker, const Entry& entry, const Acceptance& latest) const;
  void judge(std::uint64_t id, TimePoint now);
  void note_time(TimePoint now);

  Links& links_;
  const EnvOptions& options_;
  std::map<std::uint64_t, Entry> entries_;
  std::set<std::uint64_t> unsettled_;
  std::map<LinkId, Broker> brokers_;
  bool syncs_ = false;  // The env has asked for that before.
  TimePoint synced_;
  TimePoint awake_;
  TimePoint thawed_;  // When the process last turned out to have been frozen.
};

}  // namespace askbus::remote
