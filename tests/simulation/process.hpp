#pragma once

#include <askbus/options.hpp>

#include <deque>

#include "fake_network.hpp"

namespace askbus::simulation {

/// One run of an env or a broker. It stands in for the poll loop, the Dialers and the Listener, which own real
/// sockets, and keeps their rules for hellos, pings, silence and redialling at the default settings. Its queues are the
/// real ones.
class Process : public InboundLinks, public std::enable_shared_from_this<Process> {
 public:
  Process(FakeNetwork& network, Machine& machine, wire::Role role, bool listens);

  [[nodiscard]] Machine& machine() const { return machine_; }
  [[nodiscard]] const LinkInfo& self() const { return self_; }
  [[nodiscard]] bool listens() const { return listens_; }

  /// Has `job` run in this process's next turn.
  void post(std::function<void()> job);
  void arrive(const std::shared_ptr<Socket>& socket, std::string frame);
  void freeze(TimePoint until) { frozen_ = std::max(frozen_, until); }

  enum class Exit : std::uint8_t { bye, killed, power_cut };

  /// Leaves its machine, which destroys it.
  void exit(Exit how);

  void admit(LinkId id) override;
  void reject(LinkId id, const Error& why) override;
  void send(LinkId id, std::string_view frame) override { send(id, frame, {}); }
  void send_behind(std::string_view env, LinkId id, std::string_view frame) override {
    send(id, frame, Lane::of(env, Worth::vital));
  }
  void send(LinkId id, std::string_view frame, Lane lane);

 protected:
  virtual void begin_turn() {}
  virtual void on_hello(LinkId link, const LinkInfo& env) = 0;
  virtual void on_welcome(LinkId /*link*/, const LinkInfo& /*far_end*/) {}
  virtual void on_frame(LinkId link, const wire::Frame& frame, std::string_view whole) = 0;
  virtual void on_silent(LinkId link, Duration silence) = 0;
  virtual void on_down(LinkId link, const Error& why, bool on_purpose) = 0;

  /// Returns when it wants its next turn.
  virtual TimePoint end_turn() { return never; }

  /// In on_down(): how long the link had not been heard.
  [[nodiscard]] Duration silence() const { return silence_; }

  LinkId start_dialling(const std::string& address, std::uint64_t ticket = 0, bool is_ring = false);
  void close_link(LinkId id);
  [[nodiscard]] bool is_ring(LinkId id) const { return links_.at(id).is_ring; }
  [[nodiscard]] FakeNetwork& network() const { return network_; }
  [[nodiscard]] World& world() const { return network_.world(); }

 private:
  struct Link {
    std::string address = {};  ///< Empty for one that came in.
    std::shared_ptr<Socket> socket = {};
    bool up = false;
    TimePoint heard = {};
    TimePoint due = {};  ///< The next ping, or with no socket the next attempt.
    Duration pause = {};
    bool said_silent = false;
    LinkQueue<std::string> queue = {};
    std::uint64_t ticket = 0;
    bool is_ring = false;
  };

  void wake_at(TimePoint time);
  void turn();
  void read(const std::shared_ptr<Socket>& socket, const std::string& bytes);
  void read_stranger(const std::shared_ptr<Socket>& socket, const wire::Frame& frame);
  void tick_links();
  [[nodiscard]] TimePoint silent_at(const Link& link) const;
  bool transmit(const Link& link, std::string& frame);
  void drain(Link& link);
  void say(const std::shared_ptr<Socket>& socket, const wire::Header& header);
  void break_off(LinkId id, const Error& why, bool on_purpose = false);

  FakeNetwork& network_;
  Machine& machine_;
  const LinkInfo self_;
  const bool listens_;
  const EnvOptions defaults_;
  LinkIds link_ids_;
  std::map<LinkId, Link> links_;
  std::deque<std::function<void()>> jobs_;
  Duration silence_ = {};
  TimePoint frozen_;
  TimePoint next_turn_ = never;
};

}  // namespace askbus::simulation
