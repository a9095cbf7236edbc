#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "link.hpp"
#include "net/router.hpp"
#include "net/tap_point.hpp"
#include "net/zap_handler.hpp"
#include "string_map.hpp"

namespace askbus::net {

/// The side of links that is dialled, for a broker and for an env in server mode: hellos, liveness and taps.
/// It belongs to its loop's thread.
class Listener final : public InboundLinks {
 public:
  /// Hears of envs' links. Taps are served here.
  class Handler {
   public:
    virtual ~Handler() = default;

    /// To be answered with admit() or reject(), now or later.
    virtual void on_hello(LinkId link, const LinkInfo& env) = 0;

    /// From an admitted link. The source of a session frame has been checked. `whole` may be moved from.
    virtual void on_frame(LinkId link, const wire::Frame& frame, zmq::message_t& whole) = 0;

    /// Not a byte has come for two of its heartbeats. It is said again only after the link has been heard.
    virtual void on_silent(LinkId link, Duration silence) = 0;

    /// Comes after the link's last frame. `on_purpose` means that it said bye, or may not return.
    virtual void on_closed(LinkId link, const LinkInfo& env, bool on_purpose) = 0;

    /// However it has ended, also by reject().
    virtual void on_forgotten(LinkId /*link*/) {}
  };

  /// `self` is what welcomes say. Throws an Error that names the cause.
  Listener(EventLoop& loop, std::string_view address, bool insecure, LinkInfo self, Handler& handler);

  /// The address that it would bind. Throws if the settings cannot work.
  static IpAddress check(std::string_view address, bool insecure, const Keyring* keyring);

  /// The bound address, with the port that was picked.
  [[nodiscard]] const IpAddress& address() const { return address_; }

  void admit(LinkId link) override;
  void reject(LinkId link, const Error& why) override;
  void send(LinkId link, std::string_view frame) override { send(link, zmq::message_t(frame), {}); }
  void send_behind(std::string_view env, LinkId link, std::string_view frame) override {
    send(link, zmq::message_t(frame), Lane::of(env, Worth::vital));
  }
  void send(LinkId link, zmq::message_t frame, Lane lane);
  [[nodiscard]] bool congested(LinkId link) const override;

  /// Takes a session frame as if the link had sent it, which may end the link. Throws bad_message.
  void take_as_from(LinkId link, zmq::message_t whole);

  /// Ends it, and tells the handler and the far end.
  void expel(LinkId id, const Error& why);

  /// Says bye, and forgets the link, if it is one of these. No event follows.
  void dismiss(LinkId link);

  GuestList& guests() { return guests_; }
  TapPoint& tap_point() { return tap_point_; }

  /// Also those that wait for admit_taps().
  [[nodiscard]] bool has_taps() const { return !waiting_taps_.empty() || loop_.meter.taps.get() > 0; }

  /// Welcomes the taps that have said hello, which tells them that they will see all traffic from now on.
  void admit_taps();

  /// Ends the links that have closed or fallen silent. Returns when to call it next.
  TimePoint tick(TimePoint now);

  /// The rules have changed: ends the links that they no longer allow.
  void review_rights();

  /// Tells every link that this side is closing.
  void say_bye();

 private:
  struct Link {
    std::string connection;
    std::string key;  ///< As the ZapHandler names it.
    LinkInfo info;
    int descriptor = -1;
    TimePoint pinged;  ///< When it last did.
    bool admitted = false;
    bool said_silent = false;
    bool overrun = false;  ///< It has missed a vital frame, and must start over.
  };

  void on_frame(const std::string& connection, zmq::message_t& whole);
  void on_link_frame(LinkId id, Link& link, const wire::Frame& frame, zmq::message_t& whole);
  void on_hello(const std::string& connection, const wire::Hello& hello, zmq::message_t& whole);
  [[nodiscard]] std::optional<Error> check_ticket(const LinkInfo& far_end, zmq::message_t& hello) const;
  [[nodiscard]] std::optional<Error> denial_of(const LinkInfo& far_end) const;
  [[nodiscard]] std::optional<Error> lack_of_room_for(const LinkInfo& far_end);
  void refuse(const std::string& connection, std::string_view name, const Error& why);
  void part_from(LinkId id, const Link& link, std::string_view why);
  void on_hang_up(int descriptor);
  void close_gone(TimePoint heard_before);
  void check_silence();
  [[nodiscard]] Duration silence_of(LinkId id, const Link& link) const;
  void close(LinkId id, std::string_view why, bool on_purpose = false);
  void forget(LinkId id);
  void send_rejection(const std::string& connection, const Error& why);

  EventLoop& loop_;
  LinkInfo self_;
  Handler& handler_;
  IpAddress address_;
  GuestList guests_;
  std::unique_ptr<ZapHandler> zap_;  // Null without keys.
  Router router_;
  TapPoint tap_point_{router_, loop_.meter};

  std::unordered_map<LinkId, Link> links_;
  std::unordered_map<std::string, LinkId> by_connection_;
  std::unordered_multimap<int, LinkId> by_descriptor_;
  StringMap<std::size_t> links_by_principal_;
  std::set<LinkId> waiting_taps_;
  std::unordered_map<LinkId, TimePoint> gone_;  // Closed since then, but their last frames may still be unread.
  TimePoint now_ = std::chrono::steady_clock::now();
  TimePoint next_catch_up_;
  TimePoint next_silence_check_;
};

}  // namespace askbus::net
