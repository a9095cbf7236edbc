#pragma once

#include <deque>
#include <list>
#include <set>

#include "directory.hpp"
#include "remote/session/session_manager.hpp"

namespace askbus::testkit {

/// A broker's real Directory, and a link to it from each env. Frames take no time, and wait in one queue.
class ClusterNetwork final : InboundLinks {
 public:
  static constexpr std::string_view broker_address = "broker.test:7450";

  /// One env's end of it.
  class Port final : public DiallingDriver {
   public:
    explicit Port(ClusterNetwork& network) : network_(network) {}

    LinkId dial(const std::string& address, wire::Role role) override;
    void hang_up(LinkId link) override;
    void send(LinkId link, const wire::Header& header, std::string_view payload) override;

    LinkInfo self;
    std::optional<detail::SessionManager> sessions;

   private:
    friend ClusterNetwork;

    ClusterNetwork& network_;
    LinkId dialled_ = {};
    std::optional<LinkId> connection_;  // As the broker knows it. Each is new.
    bool is_cut_off_ = false;
    bool has_ended_ = false;
  };

  explicit ClusterNetwork(const TimePoint& now);

  Port& add_port() { return ports_.emplace_back(*this); }

  /// Passes on one frame or event. Returns false if there was none.
  bool step();

  /// Returns when to call it next.
  TimePoint tick();

  void separate(std::string_view one, std::string_view other);
  void cut_off(Port& port);
  void end(Port& port, bool on_purpose);
  void crash_broker();
  void heal();

 private:
  void admit(LinkId link) override;
  void reject(LinkId link, const Error& why) override;
  void send(LinkId link, std::string_view frame) override;

  void connect(Port& port);
  void disconnect(Port& port, const Error& why, bool on_purpose);
  void forward(LinkId from, const std::string& bytes);
  Port* port_at(LinkId link);

  const TimePoint& now_;
  std::optional<broker::Directory> directory_;
  std::uint64_t broker_incarnation_ = 1;
  LinkIds ids_;
  std::list<Port> ports_;
  std::deque<std::function<void()>> events_;
  std::set<std::pair<std::string, std::string>> separated_;
};

}  // namespace askbus::testkit
