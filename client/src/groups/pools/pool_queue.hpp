#pragma once

#include <map>
#include <mutex>

#include "groups/publisher_state.hpp"
#include "groups/service_member.hpp"

namespace askbus::detail {

inline Error ended_while_waiting() { return {ErrorCode::cancelled, "it ended while it waited for a member"}; }

/// The asks to one service that wait, oldest first, until a member of its work pool has a place. Any thread may call
/// it, and whichever finds nobody at work on the queue does that work.
class PoolQueue : public std::enable_shared_from_this<PoolQueue> {
 public:
  using Member = std::shared_ptr<ServiceMember>;

  class Ask {
   public:
    virtual ~Ask() = default;

    [[nodiscard]] virtual std::size_t size() const = 0;
    [[nodiscard]] virtual bool has_ended() const = 0;

    /// The one member that it is to go to, null if any will do, or nothing if none will.
    [[nodiscard]] virtual std::optional<Member> destination() const = 0;

    /// After either of these the queue is done with it. With no cause, no member would have it.
    virtual void go_to(const Member& member) = 0;
    virtual void drop(const std::optional<Error>& why) = 0;

    std::uint64_t place_in_line = 0;  ///< It keeps it, if it comes back.
  };

  /// What it needs of its service. It may be gone, once no ask waits.
  class MemberList {
   public:
    virtual ~MemberList() = default;

    /// All that are up, or only those that should get an ask with no key.
    [[nodiscard]] virtual std::vector<Member> up(bool only_healthy) = 0;

    /// Why nothing can wait any more, if so.
    [[nodiscard]] virtual std::optional<Error> closure() const = 0;

    virtual void note_failure(const Member& member, const Error& why) = 0;
  };

  PoolQueue(std::shared_ptr<Runtime> runtime, std::weak_ptr<MemberList> members)
      : runtime_(std::move(runtime)), members_(std::move(members)) {}

  [[nodiscard]] bool empty() const { return count_ == 0; }
  void add(std::shared_ptr<Ask> ask);

  /// The members have changed, or an ask has ended. It may be called under any lock.
  void review_soon(bool members_changed);

  [[nodiscard]] bool has_room() const { return empty() || pressure().load < 1; }
  [[nodiscard]] Pressure pressure() const;
  void tell_when_room(const std::shared_ptr<Pending>& waiter);

 private:
  using Line = std::map<std::uint64_t, std::shared_ptr<Ask>>;

  struct Grant {
    Member member;
    std::size_t places;
  };

  /// What has happened since the last step.
  struct News {
    std::vector<std::shared_ptr<Ask>> asks;
    std::vector<Grant> grants;
    bool any = false;
  };

  void work(std::unique_lock<std::mutex>& lock);
  void step(News news);
  void file(std::shared_ptr<Ask> ask);
  void drop_ended(const std::optional<Error>& closure);
  std::size_t send_to(const Member& member, std::size_t places, bool takes_any);
  [[nodiscard]] std::size_t count_for(const Member& member, bool takes_any) const;
  std::shared_ptr<Ask> take(Line& line);
  void count_out(const Ask& ask);
  void reserve(const Member& member, std::size_t places);
  void answered(const Member& member, Outcome<std::size_t>& answer, bool wanted_any);
  void review_later();

  const std::shared_ptr<Runtime> runtime_;
  const std::weak_ptr<MemberList> members_;
  std::atomic<std::size_t> count_ = 0;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<std::uint64_t> progress_ = 0;
  std::atomic<bool> has_changes_ = false;
  std::atomic<bool> is_review_due_ = false;
  std::atomic<bool> has_timer_ = false;

  std::map<Member, Line> lines_;  // By their destination. They belong to the thread at work.

  std::mutex mutex_;  // Guards the rest.
  News news_;
  std::uint64_t last_place_ = 0;
  WeakList<Pending> waiters_;
  bool is_at_work_ = false;
};

}  // namespace askbus::detail
