#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "link.hpp"

namespace askbus::broker {

/// The shortcuts that envs have told a broker of. Their frames do not pass here, so this is how a permit or a tap ends
/// them. It has no socket and no clock.
class ShortcutGrants {
 public:
  using Status = wire::Grant::Status;

  struct Wish {
    std::string name;  ///< The peer's, as are the next two.
    std::uint64_t incarnation = 0;
    std::string principal;
    std::uint64_t id = 0;
  };

  /// Gives `wanted` while the peer may be on its way back, and otherwise the answer.
  using Judge = std::function<Status(LinkId asker, const Wish& wish)>;

  ShortcutGrants(InboundLinks& links, Judge judge) : links_(links), judge_(std::move(judge)) {}

  /// `peer` is the link of the env that the frame is about, if it has one.
  void take(LinkId link, const LinkInfo& env, const wire::Grant& frame, std::optional<LinkId> peer);

  /// Returns whether its env had any.
  bool on_closed(LinkId link);

  // Each judges some again, and tells the envs whose answer has changed.
  void review(std::string_view name);
  void review_all();
  void review_waiting();

  [[nodiscard]] bool has_waiting() const { return !waiting_.empty(); }

  /// Whether one has been refused that neither of its envs has yet said is closed.
  [[nodiscard]] bool has_unconfirmed() const { return !refused_.empty(); }

 private:
  using Key = std::tuple<std::string, std::uint64_t, LinkId>;  // The peer's name and incarnation, and the asker.

  struct Entry {
    Wish wish;
    Status status = Status::wanted;
  };

  void judge(const Key& key, Entry& entry);
  void tell(LinkId link, const Wish& wish, Status status);
  void erase(const Key& key);

  InboundLinks& links_;
  Judge judge_;
  std::map<Key, Entry> entries_;
  std::unordered_map<LinkId, std::set<Key>> by_asker_;
  std::set<Key> waiting_;
  std::set<Key> refused_;
};

}  // namespace askbus::broker
