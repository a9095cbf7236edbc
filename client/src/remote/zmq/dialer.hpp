#pragma once

#include <deque>
#include <future>
#include <list>
#include <set>

#include "remote/zmq/connection.hpp"

namespace askbus::detail {

/// The dialling side of one link. It resolves a name, races its addresses, and greets the first that answers. When the
/// link fails it starts over, and while it is only silent it dials beside it. It belongs to its loop's thread.
class Dialer final : Connection::Owner {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_up(LinkId link, const LinkInfo& far_end) = 0;
    virtual void on_frame(LinkId link, const wire::Frame& frame) = 0;

    /// After the link's last frame, and whenever all attempts have failed. The code is `unreachable` unless it was
    /// refused.
    virtual void on_down(LinkId link, const Error& why, bool on_purpose) = 0;

    /// Not a byte has come for two heartbeats. It is said again only after the link has been heard.
    virtual void on_silent(LinkId /*link*/, Duration /*silence*/) {}

    /// tick() must be called before the loop waits again.
    virtual void on_tick_due() = 0;

    /// False if another link has, or is about to have, whoever is there.
    [[nodiscard]] virtual bool may_use(const Dialer& /*dialer*/, const net::IpAddress& /*address*/) const {
      return true;
    }
  };

  Dialer(net::EventLoop& loop, DialSetup setup, Handler& handler);

  [[nodiscard]] LinkId id() const { return id_; }
  [[nodiscard]] const DialSetup& setup() const { return setup_; }

  /// The one that has said hello, if any.
  [[nodiscard]] Connection* connection() const { return chosen_.get(); }
  [[nodiscard]] bool is_up() const { return chosen_ && chosen_->state() == Connection::State::up; }

  /// As of the last tick(): nothing has come for two heartbeats, or for so long that the link is to be replaced.
  [[nodiscard]] bool is_quiet() const { return silence_ >= 2 * setup_.heartbeat; }
  [[nodiscard]] bool is_dark() const { return silence_ >= longest_silence(); }

  /// Drops the frame unless the link is up.
  void send(OutgoingFrame frame, Lane lane) {
    if (is_up()) chosen_->send(std::move(frame), lane);
  }

  /// Returns when to call it next.
  TimePoint tick(TimePoint now);

 private:
  struct Attempt {
    std::unique_ptr<Connection> connection;
    std::size_t keys_tried;
  };

  void on_welcome(const LinkInfo& far_end) override;
  void on_frame(const wire::Frame& frame) override { handler_.on_frame(id_, frame); }
  void on_change() override { handler_.on_tick_due(); }

  [[nodiscard]] Duration longest_silence() const;
  TimePoint look_up(TimePoint now);
  void queue_attempts(TimePoint now);
  TimePoint race(TimePoint now);
  void connect(const net::IpAddress& address, std::size_t keys_tried, TimePoint now);
  void choose(TimePoint now);
  void stop_dialling();
  void fail(const Error& why, TimePoint now, const net::IpAddress* at);
  void plan_lookup(const Error& why, TimePoint now);

  net::EventLoop& loop_;
  DialSetup setup_;
  Handler& handler_;
  const LinkId id_;
  std::vector<Connection::ServerKey> keys_;  // Tried in turn, since an address does not say whose it is.
  std::size_t first_key_ = 0;

  std::future<std::vector<net::IpAddress>> lookup_;
  std::vector<net::IpAddress> addresses_;  // From the last one.
  bool all_taken_ = false;                 // By other links.
  TimePoint lookup_began_;
  TimePoint next_lookup_;
  std::deque<net::IpAddress> untried_;
  TimePoint next_attempt_;
  std::list<Attempt> attempts_;
  std::set<std::string> failed_;  // Since that was last reported.
  std::optional<Error> answer_;   // The failure of one of those at which something listens.
  bool refused_ = false;          // Since the last lookup.
  HostPort last_greeted_;
  bool was_welcomed_ = false;  // There.
  Duration silence_{};
  TimePoint said_silent_since_;
  Duration pause_{};
  std::unique_ptr<Connection> chosen_;
};

}  // namespace askbus::detail
