#pragma once

#include <map>

#include "groups/group_view.hpp"

namespace askbus::detail {

/// The members that one service has in other envs, as a caller knows them. A member is dropped when the watch on its
/// ticket says that it has left. If the session ends instead, the member has lapsed: it is dropped if the brokers no
/// longer list it, and taken back when it answers. Any thread may call it.
class MemberView : public GroupView {
 public:
  using GroupView::GroupView;
  ~MemberView() override;

  void listed(const std::vector<GroupMember>& members) override;
  void expelled(const std::vector<GroupMember>& members) override;

  /// A member could not be reached, so the list is not known until the brokers have been asked again.
  void doubt();

 protected:
  enum class Status : std::uint8_t { up, lapsed, gone };

  // These are called under the mutex.
  virtual void set_status(const GroupMember& member, Status status) = 0;
  [[nodiscard]] virtual bool deserted() const = 0;

  std::optional<Error> last_loss_;  // Why the last member to go had lapsed, if it had.
  std::atomic<bool> had_a_list_ = false;
  std::atomic<bool> had_news_ = false;  // Until then the cluster may turn out to be another.

 private:
  using Key = GroupMember::Key;

  /// Where a lapsed member stands with the brokers.
  enum class Inquiry : std::uint8_t { due, asked, listed };

  struct Entry {
    GroupMember member;
    std::shared_ptr<Pending> watch = {};  ///< Null once it has lapsed.
    Inquiry inquiry = Inquiry::listed;
    bool probing = false;
  };

  bool take_answer() override;
  void admit(const std::vector<GroupMember>& members, bool they_answer);
  void watch(const Key& key, Recipient& ticket, const std::shared_ptr<Pending>& watch);
  void watch_ended(const Key& key, const Error* cause);
  void probe(const GroupMember& member);
  void plan_inquiry();
  void inquire();
  [[nodiscard]] std::weak_ptr<MemberView> weak_self() {
    return std::static_pointer_cast<MemberView>(shared_from_this());
  }

  std::map<Key, Entry> entries_;
  bool inquiry_planned_ = false;
  TimePoint last_inquiry_ = TimePoint::min();
  Duration pause_ = {};
};

}  // namespace askbus::detail
