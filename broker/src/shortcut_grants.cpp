#include "shortcut_grants.hpp"

namespace askbus::broker {

void ShortcutGrants::take(LinkId link, const LinkInfo& env, const wire::Grant& frame, std::optional<LinkId> peer) {
  if (std::max(frame.name.size(), frame.principal.size()) > max_name_length) return;
  const Key key{frame.name, frame.incarnation, link};
  erase(key);
  if (frame.status == Status::closed && peer) refused_.erase({env.name, env.incarnation, *peer});
  if (frame.status != Status::wanted) return;

  const Wish wish{std::string(frame.name), frame.incarnation, std::string(frame.principal), frame.id};
  std::set<Key>& own = by_asker_[link];
  if (own.size() >= wire::most_shortcuts) return tell(link, wish, Status::refused);
  own.insert(key);
  waiting_.insert(key);
  judge(key, entries_[key] = {.wish = wish});
}

bool ShortcutGrants::on_closed(LinkId link) {
  const auto own = by_asker_.extract(link);
  if (!own) return false;
  for (const Key& key : own.mapped()) erase(key);
  return !own.mapped().empty();
}

void ShortcutGrants::review(std::string_view name) {
  auto each = entries_.lower_bound({std::string(name), 0, LinkId()});
  for (; each != entries_.end() && each->second.wish.name == name; ++each) judge(each->first, each->second);
}

void ShortcutGrants::review_all() {
  for (auto& [key, entry] : entries_) judge(key, entry);
}

void ShortcutGrants::review_waiting() {
  for (const Key& key : std::set(waiting_)) judge(key, entries_.at(key));
}

// A refusal is final. An env whose peer has gone away from this broker may keep its shortcut, on another's word.
void ShortcutGrants::judge(const Key& key, Entry& entry) {
  if (entry.status == Status::refused) return;
  const Status status = judge_(std::get<LinkId>(key), entry.wish);
  if (std::exchange(entry.status, status) == status) return;
  if (status == Status::wanted) return void(waiting_.insert(key));
  waiting_.erase(key);
  if (status == Status::refused) refused_.insert(key);
  tell(std::get<LinkId>(key), entry.wish, status);
}

void ShortcutGrants::tell(LinkId link, const Wish& wish, Status status) {
  const wire::Grant answer{.id = wish.id, .name = wish.name, .incarnation = wish.incarnation, .status = status};
  links_.send(link, wire::encode_frame(answer).view());
}

void ShortcutGrants::erase(const Key& key) {
  entries_.erase(key);
  waiting_.erase(key);
  refused_.erase(key);
  if (const auto own = by_asker_.find(std::get<LinkId>(key)); own != by_asker_.end()) own->second.erase(key);
}

}  // namespace askbus::broker
