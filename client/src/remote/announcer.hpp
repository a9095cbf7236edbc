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
  Announcer(Links& links, const EnvOptions& options) : links_(links), options_(options) {}

  void take(Doorbell::Announcement announcement, TimePoint now);
  void broker_came_up(LinkId broker);

  /// Ignores the kinds of frame that are not about groups. Throws an Error for one that is malformed.
  void take(LinkId broker, const wire::Frame& frame, TimePoint now);

  /// Returns when to call it next.
  TimePoint review(TimePoint now);

 private:
  using Answer = std::optional<Error>;

  struct Entry {
    std::weak_ptr<detail::Listing> listing;
    TimePoint complain_at;
    TimePoint stop_waiting_at = never;  ///< For the brokers that are slower than the first to accept.
    std::map<LinkId, Answer> answers = {};
    std::set<LinkId> ever_accepted = {};
    bool refused = false;
  };

  void tell(LinkId broker, const Entry& entry);
  void take_members(LinkId broker, const wire::Members& news, std::string_view members);
  void judge(std::uint64_t id, TimePoint now);

  Links& links_;
  const EnvOptions& options_;
  std::map<std::uint64_t, Entry> entries_;
  std::set<std::uint64_t> unsettled_;
};

}  // namespace askbus::remote
