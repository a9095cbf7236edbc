#pragma once

#include <askbus/detail/pending.hpp>

#include <functional>
#include <mutex>
#include <vector>

#include "runtime/listing.hpp"

namespace askbus::remote {

class Peer;
struct Alias;

/// How other threads get the poll loop's attention. Any thread may call it.
class Doorbell {
 public:
  struct Close {
    TimePoint deadline;
    std::shared_ptr<detail::Pending> done;
  };

  struct Announcement {
    std::uint64_t id;
    std::weak_ptr<detail::Listing> listing;  ///< Empty to withdraw it.
  };

  struct Requests {
    std::vector<std::shared_ptr<Peer>> peers;     ///< Have something to send.
    std::vector<std::shared_ptr<Alias>> aliases;  ///< Must be looked up.
    std::vector<std::shared_ptr<detail::Pending>> flushes;
    std::vector<Close> closes;
    std::vector<Announcement> announcements;
    std::vector<detail::Gap> gaps;
    std::vector<std::monostate> syncs;
  };

  explicit Doorbell(std::function<void()> wake) : wake_(std::move(wake)) {}

  /// Returns false once the loop has closed. It may be called under other locks; call ring() after them.
  template <class Request>
  bool add(std::vector<Request> Requests::* list, Request request) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return false;
    (requests_.*list).push_back(std::move(request));
    return any_ = true;
  }

  void ring() const { wake_(); }

  /// Swaps the requests into `empty`, and returns whether there are any.
  bool take(Requests& empty) {
    if (!any_) return false;
    const std::scoped_lock lock(mutex_);
    std::swap(empty, requests_);
    any_ = false;
    return true;
  }

  /// A correlation id that this env has never used.
  std::uint64_t next_id() { return ++last_id_; }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }

 private:
  std::function<void()> wake_;
  detail::SpinLock mutex_;
  Requests requests_;
  std::atomic<bool> any_ = false;
  bool closed_ = false;
  std::atomic<std::uint64_t> last_id_ = 0;
};

}  // namespace askbus::remote
