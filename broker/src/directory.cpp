#include "directory.hpp"

#include "text.hpp"

namespace askbus::broker {

using Status = wire::Presence::Status;

Directory::Directory(InboundLinks& links, Duration reconnect_grace, TimePoint now)
    : links_(links), reconnect_grace_(reconnect_grace), settled_(after(now, reconnect_grace)) {}

void Directory::on_hello(LinkId link, const LinkInfo& env) {
  envs_[link].info = env;
  claim_name(link);
}

void Directory::on_closed(LinkId link, bool on_purpose, TimePoint now) {
  const auto entry = envs_.extract(link);
  if (!entry) return;
  const Env& env = entry.mapped();
  const auto holder = holders_.find(env.info.name);
  if (holder->second != link) {
    std::erase(envs_.at(holder->second).claimants, link);
    return;
  }
  holders_.erase(holder);

  const wire::Buffer notice = wire::encode_frame(
      wire::Presence{.name = env.info.name, .incarnation = env.info.incarnation, .status = Status::closed});
  for (const LinkId contact : env.contacts) {
    envs_.at(contact).contacts.erase(link);
    links_.send(contact, notice.view());
  }

  forget_expected(now);
  if (on_purpose) {
    expected_.erase(env.info.name);
  } else {
    expiries_.emplace_back(expected_[env.info.name] = after(now, reconnect_grace_), env.info.name);
  }
  for (const LinkId claimant : env.claimants) claim_name(claimant);
}

std::optional<LinkId> Directory::on_frame(LinkId link, const wire::Frame& frame, TimePoint now) {
  if (const auto* header = frame.as<wire::SessionHeader>()) return route(link, *header, now);
  if (const auto* locate = frame.as<wire::Locate>()) tell_presence(link, locate->name, now);
  if (frame.as<wire::Pong>() != nullptr) refuse_claimants(envs_.at(link));
  return std::nullopt;
}

void Directory::claim_name(LinkId link) {
  const LinkInfo& env = envs_.at(link).info;
  const auto [entry, free] = holders_.try_emplace(env.name, link);
  if (!free) {
    Env& holder = envs_.at(entry->second);
    if (holder.info.incarnation != env.incarnation) {
      // The holder may have crashed unnoticed. It keeps the name by answering, and loses it by closing.
      holder.claimants.push_back(link);
      return links_.send(entry->second, wire::encode_frame(wire::Ping{}).view());
    }
    replace(std::exchange(entry->second, link), link);
  }
  links_.admit(link);
}

// The same env has dialled again before its old link was seen to close.
void Directory::replace(LinkId old_link, LinkId link) {
  Env& env = envs_.at(link) = std::move(envs_.extract(old_link).mapped());
  for (const LinkId contact : env.contacts) {
    envs_.at(contact).contacts.erase(old_link);
    envs_.at(contact).contacts.insert(link);
  }
  links_.reject(old_link, {ErrorCode::unreachable, "a newer link from the same env has replaced this one"});
  refuse_claimants(env);
}

void Directory::refuse_claimants(Env& holder) {
  for (const LinkId claimant : std::exchange(holder.claimants, {})) {
    envs_.erase(claimant);
    links_.reject(claimant, {ErrorCode::name_taken, concat("a live env is named ", quote(holder.info.name))});
  }
}

std::optional<LinkId> Directory::route(LinkId from, const wire::SessionHeader& header, TimePoint now) {
  if (const auto holder = holders_.find(header.to); holder != holders_.end()) {
    const LinkId to = holder->second;
    Env& target = envs_.at(to);
    if (target.info.incarnation == header.to_incarnation) {
      if (to != from && target.contacts.insert(from).second) envs_.at(from).contacts.insert(to);
      return to;
    }
  }
  tell_presence(from, header.to, now);
  return std::nullopt;
}

void Directory::tell_presence(LinkId link, std::string_view name, TimePoint now) {
  if (name.size() > max_name_length) return;
  forget_expected(now);
  wire::Presence presence{.name = name};
  if (const auto holder = holders_.find(name); holder != holders_.end()) {
    presence.incarnation = envs_.at(holder->second).info.incarnation;
    presence.status = Status::here;
  } else if (now < settled_ || expected_.contains(name)) {
    presence.status = Status::unknown;
  }
  links_.send(link, wire::encode_frame(presence).view());
}

void Directory::forget_expected(TimePoint now) {
  for (; !expiries_.empty() && expiries_.front().first <= now; expiries_.pop_front()) {
    const auto name = expected_.find(expiries_.front().second);
    if (name != expected_.end() && name->second <= now) expected_.erase(name);
  }
}

}  // namespace askbus::broker
