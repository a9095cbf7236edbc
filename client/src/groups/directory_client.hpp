#pragma once

#include <map>
#include <set>

#include "ask/transport.hpp"
#include "groups/registration.hpp"

namespace askbus::detail {

/// Tells each broker this env's registrations, again whenever it reconnects, and makes one answer of theirs.
/// It belongs to the poll loop.
class DirectoryClient final : public TransportListener {
 public:
  DirectoryClient(BrokerLinks& links, const EnvOptions& options, TimePoint now)
      : links_(links), options_(options), awake_(now) {}

  /// With an empty `registration`, withdraws it.
  void enlist(std::uint64_t id, std::weak_ptr<Registration> registration, TimePoint now);

  /// Asks the brokers to say when they have told all their news so far.
  void sync(TimePoint now);
  void report(const Gap& gap);

  void on_broker_up(LinkId broker, TimePoint now) override;
  void on_broker_down(LinkId broker, TimePoint now) override;
  void on_broker_frame(LinkId broker, const wire::Frame& frame, TimePoint now) override;
  TimePoint on_tick(TimePoint now) override;

  void on_round() override {
    if (std::exchange(reported_synced_, synced_) != synced_) on_synced(synced_);
  }
  void on_closing() override {
    for (const Gap& gap : last_gaps()) report(gap);
  }

  std::function<void(TimePoint)> on_synced;  ///< Some broker has told all its news up to that time.
  std::function<std::vector<Gap>()> last_gaps;

 private:
  /// How a broker last accepted a registration.
  struct Acceptance {
    std::uint64_t incarnation = 0;
    std::uint64_t term = 0;
    std::uint64_t late_returns = 0;
  };

  struct Entry {
    std::weak_ptr<Registration> registration;
    TimePoint complain_at;
    TimePoint stop_waiting_at = never;  ///< For the brokers that are slower than the first to accept.
    std::map<LinkId, std::optional<Error>> answers = {};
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

  BrokerLinks& links_;
  const EnvOptions& options_;
  std::map<std::uint64_t, Entry> entries_;
  std::set<std::uint64_t> unsettled_;
  std::map<LinkId, Broker> brokers_;
  bool syncs_ = false;  // The env has asked for that before.
  TimePoint synced_;
  TimePoint reported_synced_;
  TimePoint awake_;
  TimePoint thawed_;  // When the process last turned out to have been frozen.
};

}  // namespace askbus::detail
