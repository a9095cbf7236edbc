// A broker's directory and groups under any run of hellos, frames, closes, ticks and changes of rules: a name has one
// holder, all that the permits allow is forwarded and nothing else is, and envs that have left leave nothing behind.
#include <bitset>
#include <map>

#include "choices.hpp"
#include "directory.hpp"
#include "fuzz.hpp"

namespace askbus::fuzz {
namespace {

using namespace std::chrono_literals;
using wire::GroupKind;

/// Of envs, services and topics alike. The last is a pattern that covers the first two.
constexpr std::array<std::string_view, 4> names{"a", "ab", "b", "a*"};
constexpr Duration grace = 2s;

/// Some of the names: one list of a permit, judged without the code that is under test.
struct Grant {
  std::bitset<names.size()> chosen;

  [[nodiscard]] bool has(std::string_view name) const {
    const auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    return chosen.test(index) || (chosen.test(names.size() - 1) && name.starts_with('a'));
  }

  [[nodiscard]] std::vector<std::string> patterns() const {
    std::vector<std::string> list;
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (chosen.test(index)) list.emplace_back(names.at(index));
    }
    return list;
  }
};

struct Key {
  Grant envs{~0U};
  Grant talk_to{~0U};
  Grant services{~0U};
  Grant topics{~0U};
  std::shared_ptr<Permit> permit = std::make_shared<Permit>(Permit{.name = "key", .all = true});

  [[nodiscard]] bool may_list() const { return permit->all || permit->list; }

  /// In place, as Rules::replace_with does.
  void set(std::string name, Grant new_envs, Grant new_talk_to, Grant new_services, Grant new_topics, bool list) {
    std::tie(envs, talk_to, services, topics) = std::tie(new_envs, new_talk_to, new_services, new_topics);
    *permit = {"",  std::move(name), false, envs.patterns(), talk_to.patterns(), services.patterns(), topics.patterns(),
               list};
  }
};

/// Stands in for the Listener, and checks all that the Directory does with it.
class Links final : InboundLinks {
 public:
  explicit Links(std::string_view input) : choose_(input) {
    for (auto& key : keys_) key = all_keys_.emplace_back(std::make_shared<Key>());
  }

  void run() {
    while (choose_.more()) step();
    while (!links_.empty()) close(links_.begin()->first, choose_.flag());
    pass(1h);
    members_told_ = 0;
    keys_[0] = std::make_shared<Key>();
    hello(keys_[0], "a", 1);
    require(links_.begin()->second.admitted, "a name is free once its links have closed");
    say(links_.begin()->first, wire::Follow{.kind = GroupKind::envs});
    require(members_told_ == 1, "envs that have left are in no list");
  }

 private:
  struct Link {
    std::shared_ptr<const Key> key;
    std::string_view name;
    std::uint64_t incarnation = 0;
    bool admitted = false;
  };

  void step() {
    const std::size_t action = choose_.below(13);
    if (action == 12) return void(directory_.set_tapped(tapped_ = !tapped_));
    if (action == 0) return pass(choose_.below(8) * 500ms);
    if (action == 1) return change_rules();
    if (action == 2 || links_.empty()) {
      const std::shared_ptr<Key>& key = choose_.one_of(keys_);
      const std::string_view name = names.at(choose_.below(names.size() - 1));
      return hello(key, name, 1 + choose_.below(2));
    }
    const auto [id, link] = choose_.one_of(links_);
    if (action == 3) return close(id, choose_.flag());
    if (!link.admitted) return;
    if (action == 11) return directory_.on_silent(id, 2s);
    action < 6 ? send_session_frame(id, link) : say(id, other_frame(link));
  }

  void hello(const std::shared_ptr<Key>& key, std::string_view name, std::uint64_t incarnation) {
    if (!key->envs.has(name)) return;
    const LinkId id = ids_.next();
    links_[id] = {key, name, incarnation};
    directory_.on_hello(id, {.name = std::string(name),
                             .incarnation = incarnation,
                             .rights = Rights(key->permit),
                             .features = choose_.below(32)});
  }

  void close(LinkId id, bool on_purpose) {
    if (links_.erase(id) > 0) directory_.on_closed(id, on_purpose, now_);
  }

  void pass(Duration time) {
    now_ += time;
    require(directory_.tick(now_) > now_, "a tick leaves nothing due");
  }

  void change_rules() {
    std::shared_ptr<Key>& key = choose_.one_of(keys_);
    const auto grant = [this] { return Grant{~choose_.below(16)}; };
    if (choose_.below(4) == 3) {
      std::exchange(key, all_keys_.emplace_back(std::make_shared<Key>()))->set("", {}, {}, {}, {}, false);
    } else {
      const std::array grants{grant(), grant(), grant(), grant()};
      key->set("key", grants[0], grants[1], grants[2], grants[3], choose_.flag());
    }
    directory_.review_rights();
    for (const auto& [id, link] : std::map(links_)) {
      if (!link.key->envs.has(link.name)) close(id, true);
    }
  }

  void send_session_frame(LinkId id, const Link& from) {
    const wire::SessionHeader header{.from = from.name,
                                     .from_incarnation = from.incarnation,
                                     .to = choose_.one_of(names),
                                     .to_incarnation = 1 + choose_.below(2),
                                     .token = 1,
                                     .peer_token = choose_.below(2)};
    std::optional<LinkId> expected;
    for (const auto& [other, to] : links_) {
      const bool named = to.admitted && to.name == header.to && to.incarnation == header.to_incarnation;
      if (named && (header.peer_token == 0 ? from.key->talk_to.has(to.name) : may_converse(from, to))) expected = other;
    }
    require(directory_.on_frame(id, {header, {}}, now_) == expected, "a frame goes to its env if the permits allow it");
  }

  static bool may_converse(const Link& one, const Link& other) {
    return one.name == other.name || one.key->talk_to.has(other.name) || other.key->talk_to.has(one.name);
  }

  wire::Header other_frame(const Link& from) {
    const std::uint64_t id = choose_.below(4);
    const auto kind = static_cast<GroupKind>(choose_.below(4));
    const std::string_view name = choose_.one_of(names);
    // The ticket tells whose join it is, when a follower is told of it.
    const auto ticket = static_cast<std::uint64_t>(std::ranges::find(all_keys_, from.key) - all_keys_.begin()) + 1;
    switch (choose_.below(12)) {
      case 0: return wire::Join{id, GroupKind::service, name, ticket, "", "/user/a", 1};
      case 1: return wire::Join{id, kind, name, ticket};
      case 2: return wire::Follow{id, kind, name, choose_.below(8) < 7 ? default_cluster : "other"};
      case 3: return wire::Heard{id, choose_.below(8)};
      case 4: return wire::Withdraw{id};
      case 5: return wire::Locate{name};
      case 6: return wire::Pong{};
      case 7: return wire::Sync{id};
      case 8: return wire::Gap{choose_.flag() ? choose_.one_of(names) : "", 1 + choose_.below(2), name, id, id};
      case 9:
      case 10:
        return wire::Grant{id, name, 1 + choose_.below(2), "", static_cast<wire::Grant::Status>(choose_.below(3))};
      default: return wire::Members{id};
    }
  }

  void say(LinkId id, const wire::Header& header) {
    require(!directory_.on_frame(id, {header, {}}, now_), "only session frames are forwarded");
  }

  void admit(LinkId id) override {
    require(links_.contains(id) && !links_.at(id).admitted, "a link is admitted once, while it is open");
    require(holder_of(links_.at(id).name) == nullptr, "a name has one holder");
    links_.at(id).admitted = true;
  }

  void reject(LinkId id, const Error& /*why*/) override { require(links_.erase(id) == 1, "a link is rejected once"); }

  void send(LinkId id, std::string_view bytes) override {
    const wire::Frame frame = wire::decode_frame(bytes);
    if (!links_.contains(id)) return;
    const Link& to = links_.at(id);
    require(to.admitted, "a link is told nothing before its welcome");
    if (const auto* presence = frame.as<wire::Presence>()) check(to, *presence);
    if (const auto* news = frame.as<wire::Members>()) check(to, *news, frame.payload);
    if (const auto* grant = frame.as<wire::Grant>()) check(to, *grant);
    if (const auto* gap = frame.as<wire::Gap>()) require(gap->number != 0, "a gap can be confirmed");
  }

  void check(const Link& to, const wire::Presence& presence) const {
    using enum wire::Presence::Status;
    if (presence.status == silent) require(presence.silence_ms > 0, "a silence has a length");
    if (presence.status != here) return;
    const Link* const holder = holder_of(presence.name);
    require(holder != nullptr && holder->incarnation == presence.incarnation, "an env that is said to be here is");
    require(may_converse(to, *holder), "an env is located only for those that may converse with it");
  }

  void check(const Link& to, const wire::Grant& grant) const {
    if (grant.status != wire::Grant::Status::granted) return;
    const Link* const peer = holder_of(grant.name);
    require(peer != nullptr && peer->incarnation == grant.incarnation && may_converse(to, *peer),
            "a shortcut is granted only between envs that are here and may converse");
    require(!tapped_, "no shortcut is granted past a tap");
  }

  void check(const Link& to, const wire::Members& news, std::string_view members) {
    require(!to.key->permit->name.empty(), "a removed key hears of no members");
    require(news.number != 0 || to.key->may_list(), "only a key with the right gets a list");
    for (const wire::Member& member : wire::read_members(members)) {
      ++members_told_;
      if (member.join.kind == GroupKind::envs) continue;
      const Key& key = *all_keys_.at(member.join.ticket_uid - 1);
      const Grant& grant = member.join.kind == GroupKind::service ? key.services : key.topics;
      require(grant.has(member.join.name) == (news.expelled == 0), "the members are those that the permits allow");
    }
  }

  [[nodiscard]] const Link* holder_of(std::string_view name) const {
    for (const auto& [id, link] : links_) {
      if (link.admitted && link.name == name) return &link;
    }
    return nullptr;
  }

  Choices choose_;
  TimePoint now_;
  std::array<std::shared_ptr<Key>, 3> keys_;
  std::vector<std::shared_ptr<Key>> all_keys_;  // With those that were removed.
  LinkIds ids_;
  std::map<LinkId, Link> links_;
  std::size_t members_told_ = 0;
  bool tapped_ = false;
  broker::Directory directory_{*this, grace, now_};
};

}  // namespace

void try_input(std::string_view input) { Links(input).run(); }

}  // namespace askbus::fuzz
