#include "directory.hpp"

#include <ranges>

#include "text.hpp"

namespace askbus::broker {

using Status = wire::Presence::Status;

Directory::Directory(InboundLinks& links, Duration reconnect_grace, TimePoint now, std::string_view cluster)
    : links_(links),
      reconnect_grace_(reconnect_grace),
      settled_(after(now, reconnect_grace)),
      now_(now),
      groups_(links, std::string(cluster), reconnect_grace, now) {
  expect_shortcuts(now);
}

// An env redials within an eighth of its grace.
void Directory::expect_shortcuts(TimePoint now) { shortcuts_known_ = after(now, reconnect_grace_ / 5); }

void Directory::on_hello(LinkId link, const LinkInfo& env) {
  envs_[link].info = env;
  claim_name(link);
}

void Directory::on_closed(LinkId link, bool on_purpose, TimePoint now, Duration silence) {
  const auto entry = envs_.extract(link);
  if (!entry) return;
  const Env& env = entry.mapped();
  if (grants_.on_closed(link) && !on_purpose) expect_shortcuts(now);
  const auto holder = holders_.find(env.info.name);
  if (holder->second != link) {
    std::erase(envs_.at(holder->second).claimants, link);
    return;
  }
  holders_.erase(holder);
  groups_.on_closed(env.info.name, on_purpose, silence);

  forget_expected(now);
  if (on_purpose) {
    expected_.erase(env.info.name);
  } else {
    expiries_.emplace_back(expected_[env.info.name] = after(now, reconnect_grace_), env.info.name);
  }
  grants_.review(env.info.name);  // First, or frames on a shortcut would end the grace that the next notice begins.
  for (const auto& [contact, vouches] : env.contacts) {
    envs_.at(contact).contacts.erase(link);
    tell(contact, {env.info.name, env.info.incarnation, Status::closed});
  }

  for (const LinkId claimant : env.claimants) claim_name(claimant);
}

void Directory::on_silent(LinkId link, Duration silence) {
  const Env& env = envs_.at(link);
  for (const LinkId contact : std::views::keys(env.contacts)) tell_silence(contact, env.info, silence);
}

std::optional<LinkId> Directory::on_frame(LinkId link, const wire::Frame& frame, TimePoint now) {
  if (const auto* header = frame.as<wire::SessionHeader>()) return route(link, *header, now);
  if (const auto* locate = frame.as<wire::Locate>()) {
    const bool allowed = envs_.at(link).info.rights.may_talk_to(locate->name);
    allowed ? tell_presence(link, locate->name, now) : tell(link, {locate->name, 0, Status::denied});
  }
  if (const auto* grant = frame.as<wire::Grant>()) {
    const auto peer = holders_.find(grant->name);
    grants_.take(link, envs_.at(link).info, *grant,
                 peer != holders_.end() ? std::optional(peer->second) : std::nullopt);
  }
  if (frame.as<wire::Pong>() != nullptr) refuse_claimants(envs_.at(link));
  groups_.on_frame(envs_.at(link).info.name, frame);
  return std::nullopt;
}

// Both are told, since the one that has lost its right cannot be trusted to end the session.
void Directory::review_rights() {
  for (auto& [link, env] : envs_) {
    if (env.info.rights.removed()) continue;  // Its link is about to end, and its contacts are to hear so.
    std::erase_if(env.contacts, [this, link = link, &info = env.info](const auto& contact) {
      Env& other = envs_.at(contact.first);
      if (!contact.second || other.info.rights.removed() || info.rights.may_talk_to(other.info.name)) return false;
      tell(link, {other.info.name, other.info.incarnation, Status::revoked});
      tell(contact.first, {info.name, info.incarnation, Status::revoked});
      other.contacts.erase(link);
      return true;
    });
  }
  groups_.review_rights();
  grants_.review_all();
}

bool Directory::set_tapped(bool tapped) {
  constexpr Duration longest_recall = std::chrono::seconds(2);
  if (tapped != tapped_since_.has_value()) {
    tapped_since_ = tapped ? std::optional(now_) : std::nullopt;
    if (tapped) grants_.review_all();
  }
  return !tapped || (!grants_.has_unconfirmed() && now_ >= shortcuts_known_) || now_ - *tapped_since_ >= longest_recall;
}

TimePoint Directory::tick(TimePoint now) {
  now_ = now;
  if (grants_.has_waiting() && now >= next_review_) {
    next_review_ = now + std::chrono::milliseconds(100);
    grants_.review_waiting();
  }
  return std::min({groups_.tick(now), grants_.has_waiting() ? next_review_ : never,
                   shortcuts_known_ > now ? shortcuts_known_ : never});
}

void Directory::claim_name(LinkId link) {
  const LinkInfo& env = envs_.at(link).info;
  const auto [entry, free] = holders_.try_emplace(env.name, link);
  if (!free) {
    Env& holder = envs_.at(entry->second);
    if (holder.info.incarnation != env.incarnation || holder.info.rights != env.rights) {
      // The holder may have crashed unnoticed. It keeps the name by answering, and loses it by closing.
      holder.claimants.push_back(link);
      return links_.send(entry->second, wire::encode_frame(wire::Ping{}).view());
    }
    replace(std::exchange(entry->second, link), link);
  }
  links_.admit(link);
  groups_.on_admitted(link, envs_.at(link).info);
  grants_.review(envs_.at(link).info.name);
}

// The same env has dialled again before its old link was seen to close.
void Directory::replace(LinkId old_link, LinkId link) {
  Env& env = envs_.at(link) = std::move(envs_.extract(old_link).mapped());
  for (const auto& [contact, vouches] : env.contacts) {
    auto& theirs = envs_.at(contact).contacts;
    theirs[link] = theirs.extract(old_link).mapped();
    tell_silence(contact, env.info, {});  // The old link may have lost a reset.
  }
  groups_.on_closed(env.info.name, false, {});
  if (grants_.on_closed(old_link)) expect_shortcuts(now_);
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
  const auto refuse = [&](Status status) {
    tell(from, {header.to, header.to_incarnation, status});
    return std::nullopt;
  };
  const bool opens = header.peer_token == 0;
  if (opens && !envs_.at(from).info.rights.may_talk_to(header.to)) return refuse(Status::denied);
  if (const auto holder = holders_.find(header.to); holder != holders_.end()) {
    const LinkId to = holder->second;
    if (to != from && !connect(from, to, opens)) return refuse(Status::cut_off);
    if (envs_.at(to).info.incarnation == header.to_incarnation) return to;
  }
  tell_presence(from, header.to, now);
  return std::nullopt;
}

// If this broker did not see the session open, either may have opened it. A frame that only pretends to be in a session
// is reset by the env that gets it.
bool Directory::connect(LinkId from, LinkId to, bool opens) {
  Env& source = envs_.at(from);
  if (!opens && source.contacts.contains(to)) return true;
  Env& target = envs_.at(to);
  const bool forth = opens || source.info.rights.may_talk_to(target.info.name);
  const bool back = !opens && target.info.rights.may_talk_to(source.info.name);
  if (!forth && !back) return false;
  source.contacts[to] = forth;
  target.contacts[from] = back;
  return true;
}

wire::Grant::Status Directory::judge(LinkId asker, const ShortcutGrants::Wish& wish) {
  using enum wire::Grant::Status;
  const auto holder = holders_.find(wish.name);
  if (holder == holders_.end()) return !is_expected(wish.name, now_) ? absent : tapped_since_ ? refused : wanted;
  const LinkInfo& peer = envs_.at(holder->second).info;
  if (peer.incarnation != wish.incarnation) return absent;
  if (tapped_since_ || holder->second == asker || peer.principal != wish.principal) return refused;
  return connect(asker, holder->second, false) ? granted : refused;
}

bool Directory::is_expected(std::string_view name, TimePoint now) {
  forget_expected(now);
  return now < settled_ || expected_.contains(name);
}

void Directory::tell(LinkId link, const wire::Presence& presence) {
  if (presence.name.size() <= max_name_length)
    links_.send_behind(presence.name, link, wire::encode_frame(presence).view());
}

void Directory::tell_silence(LinkId link, const LinkInfo& about, Duration silence) {
  if (envs_.at(link).info.has(wire::vouching))
    tell(link, {about.name, about.incarnation, Status::silent, wire::to_milliseconds(silence)});
}

void Directory::tell_presence(LinkId link, std::string_view name, TimePoint now) {
  if (name.size() > max_name_length) return;
  wire::Presence presence{.name = name};
  if (const auto holder = holders_.find(name); holder != holders_.end()) {
    presence.incarnation = envs_.at(holder->second).info.incarnation;
    presence.status = Status::here;
  } else if (is_expected(name, now)) {
    presence.status = Status::unknown;
  }
  tell(link, presence);
}

void Directory::forget_expected(TimePoint now) {
  for (; !expiries_.empty() && expiries_.front().first <= now; expiries_.pop_front()) {
    const auto name = expected_.find(expiries_.front().second);
    if (name != expected_.end() && name->second <= now) expected_.erase(name);
  }
}

}  // namespace askbus::broker
