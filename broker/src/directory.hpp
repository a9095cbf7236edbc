#pragma once

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "groups.hpp"
#include "link.hpp"
#include "shortcut_grants.hpp"
#include "string_map.hpp"

namespace askbus::broker {

/// All that a broker knows: which link has which env name, who has talked to whom, the groups and the shortcuts. It has
/// no socket and no clock.
class Directory {
 public:
  Directory(InboundLinks& links, Duration reconnect_grace, TimePoint now, std::string_view cluster = default_cluster);

  void on_hello(LinkId link, const LinkInfo& env);

  /// `silence` is how long the link had not been heard.
  void on_closed(LinkId link, bool on_purpose, TimePoint now, Duration silence = {});

  /// Tells the env's contacts, who count on this broker to say when it no longer vouches for it.
  void on_silent(LinkId link, Duration silence);

  /// Returns the link to forward the frame to, if there is one.
  std::optional<LinkId> on_frame(LinkId link, const wire::Frame& frame, TimePoint now);

  /// The rules have changed.
  void review_rights();

  /// While a tap is attached there are no shortcuts. Returns whether those that there were have ended, or have had
  /// their time to.
  bool set_tapped(bool tapped);

  /// Also before each batch of events. Returns when to call it next.
  TimePoint tick(TimePoint now);

 private:
  struct Env {
    LinkInfo info;
    /// They may talk with it, and are told when this link closes. True if their session rests on this env's right.
    std::unordered_map<LinkId, bool> contacts;
    std::vector<LinkId> claimants;  ///< Want this env's name, and wait to hear if it is alive.
  };

  void expect_shortcuts(TimePoint now);
  void claim_name(LinkId link);
  void replace(LinkId old_link, LinkId link);
  void refuse_claimants(Env& holder);
  std::optional<LinkId> route(LinkId from, const wire::SessionHeader& header, TimePoint now);
  bool connect(LinkId from, LinkId to, bool opens);
  wire::Grant::Status judge(LinkId asker, const ShortcutGrants::Wish& wish);
  [[nodiscard]] bool is_expected(std::string_view name, TimePoint now);
  void tell(LinkId link, const wire::Presence& presence);
  void tell_silence(LinkId link, const LinkInfo& about, Duration silence);
  void tell_presence(LinkId link, std::string_view name, TimePoint now);
  void forget_expected(TimePoint now);

  InboundLinks& links_;
  Duration reconnect_grace_;
  TimePoint settled_;
  TimePoint now_;
  Groups groups_;
  ShortcutGrants grants_{links_, std::bind_front(&Directory::judge, this)};
  TimePoint next_review_;
  std::optional<TimePoint> tapped_since_;
  TimePoint shortcuts_known_;  // Until then envs may be on their way back, with shortcuts that this has not heard of.
  std::unordered_map<LinkId, Env> envs_;
  StringMap<LinkId> holders_;
  StringMap<TimePoint> expected_;  // Names whose link broke, and until when they may come back.
  std::deque<std::pair<TimePoint, std::string>> expiries_;
};

}  // namespace askbus::broker
