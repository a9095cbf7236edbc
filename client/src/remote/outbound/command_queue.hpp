#pragma once

#include <askbus/detail/pending.hpp>

#include <functional>
#include <mutex>
#include <vector>

namespace askbus::detail {

class Peer;
struct UnresolvedEnv;

/// How other threads get the poll loop's attention. Any thread may call it.
class CommandQueue {
 public:
  struct Close {
    TimePoint deadline;
    std::shared_ptr<Pending> done;
  };

  struct Requests {
    std::vector<std::shared_ptr<Peer>> peers;                ///< Have something to send.
    std::vector<std::shared_ptr<UnresolvedEnv>> unresolved;  ///< Must be looked up.
    std::vector<std::shared_ptr<Pending>> flushes;
    std::vector<Close> closes;
    std::vector<std::function<void(TimePoint now)>> commands;
  };

  explicit CommandQueue(std::function<void()> wake) : wake_(std::move(wake)) {}

  /// Returns false once the loop has closed. It may be called under other locks; call wake() after them.
  template <class Request>
  bool add(std::vector<Request> Requests::* list, Request request) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return false;
    (requests_.*list).push_back(std::move(request));
    return any_ = true;
  }

  void wake() const { wake_(); }

  template <class Request>
  bool add_and_wake(std::vector<Request> Requests::* list, Request request) {
    const bool added = add(list, std::move(request));
    if (added) wake();
    return added;
  }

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

  /// The first of so many.
  std::uint64_t next_ids(std::size_t count) { return last_id_.fetch_add(count) + 1; }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }

  /// While there are any, a publication might have to wait behind their mail.
  std::atomic<std::size_t> queues_with_parked_mail = 0;

 private:
  std::function<void()> wake_;
  SpinLock mutex_;
  Requests requests_;
  std::atomic<bool> any_ = false;
  bool closed_ = false;
  std::atomic<std::uint64_t> last_id_ = 0;
};

}  // namespace askbus::detail
