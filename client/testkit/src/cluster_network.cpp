#include "cluster_network.hpp"

#include <askbus/broker.hpp>

namespace askbus::testkit {

LinkId ClusterNetwork::Port::dial(const std::string& address, wire::Role role) {
  const LinkId link = network_.ids_.next();
  if (role == wire::Role::broker) dialled_ = link;
  network_.events_.emplace_back([this, link, address] {
    if (link == dialled_) return network_.connect(*this);
    const Error why(ErrorCode::unreachable, "a TestCluster has nothing at " + address);
    if (!has_ended_) sessions->on_down(link, why, false, network_.now_);
  });
  return link;
}

void ClusterNetwork::Port::hang_up(LinkId link) {
  if (link == dialled_) network_.events_.emplace_back([this] { network_.end(*this, true); });
}

void ClusterNetwork::Port::send(LinkId link, const wire::Header& header, std::string_view payload) {
  if (link != dialled_ || !connection_) return;
  network_.events_.emplace_back(
      [&network = network_, from = *connection_, bytes = std::string(wire::encode_frame(header, payload).view())] {
        network.forward(from, bytes);
      });
}

// The first broker has been up for long, so that it waits for no env to come back.
ClusterNetwork::ClusterNetwork(const TimePoint& now) : now_(now) {
  directory_.emplace(static_cast<InboundLinks&>(*this), BrokerOptions().reconnect_grace,
                     now - std::chrono::minutes(10));
}

bool ClusterNetwork::step() {
  if (events_.empty()) return false;
  const std::function<void()> event = std::move(events_.front());
  events_.pop_front();
  event();
  return true;
}

TimePoint ClusterNetwork::tick() { return directory_ ? directory_->tick(now_) : never; }

void ClusterNetwork::separate(std::string_view one, std::string_view other) {
  separated_.emplace(one, other);
  separated_.emplace(other, one);
}

void ClusterNetwork::cut_off(Port& port) {
  port.is_cut_off_ = true;
  disconnect(port, {ErrorCode::unreachable, "the test has cut this env off"}, false);
}

void ClusterNetwork::end(Port& port, bool on_purpose) {
  port.has_ended_ = true;
  disconnect(port, {ErrorCode::unreachable, "it has ended"}, on_purpose);
}

void ClusterNetwork::crash_broker() {
  directory_.reset();
  for (Port& port : ports_) disconnect(port, {ErrorCode::unreachable, "the test has crashed the broker"}, false);
}

void ClusterNetwork::heal() {
  separated_.clear();
  if (!directory_) {
    directory_.emplace(static_cast<InboundLinks&>(*this), BrokerOptions().reconnect_grace, now_);
    ++broker_incarnation_;
  }
  for (Port& port : ports_) {
    port.is_cut_off_ = false;
    connect(port);
  }
}

void ClusterNetwork::admit(LinkId link) {
  events_.emplace_back([this, link] {
    // Its links never ping, so they cannot vouch for a session.
    const LinkInfo broker{
        .role = wire::Role::broker, .name = "broker", .incarnation = broker_incarnation_, .features = wire::syncs};
    if (Port* const port = port_at(link)) port->sessions->on_up(*port, port->dialled_, broker, now_);
  });
}

void ClusterNetwork::reject(LinkId link, const Error& why) {
  Port* const port = port_at(link);
  if (port == nullptr) return;
  port->connection_.reset();
  events_.emplace_back([this, port, why] {
    if (!port->has_ended_) port->sessions->on_down(port->dialled_, why, true, now_);
  });
}

void ClusterNetwork::send(LinkId link, std::string_view frame) {
  events_.emplace_back([this, link, bytes = std::string(frame)] {
    if (Port* const port = port_at(link)) port->sessions->on_frame(port->dialled_, wire::decode_frame(bytes), now_);
  });
}

void ClusterNetwork::connect(Port& port) {
  if (port.connection_ || port.has_ended_) return;
  if (!directory_ || port.is_cut_off_)
    return port.sessions->on_down(port.dialled_, {ErrorCode::unreachable, "the test has crashed the broker"}, false,
                                  now_);
  port.connection_ = ids_.next();
  port.self.heard = now_;
  directory_->tick(now_);
  directory_->on_hello(*port.connection_, port.self);
}

void ClusterNetwork::disconnect(Port& port, const Error& why, bool on_purpose) {
  const std::optional<LinkId> connection = std::exchange(port.connection_, std::nullopt);
  if (!connection) return;
  if (directory_) directory_->on_closed(*connection, on_purpose, now_);
  if (!port.has_ended_) port.sessions->on_down(port.dialled_, why, false, now_);
}

void ClusterNetwork::forward(LinkId from, const std::string& bytes) {
  if (port_at(from) == nullptr) return;
  const wire::Frame frame = wire::decode_frame(bytes);
  const auto* const header = frame.as<wire::SessionHeader>();
  if (header != nullptr && separated_.contains({std::string(header->from), std::string(header->to)})) return;
  directory_->tick(now_);
  if (const std::optional<LinkId> to = directory_->on_frame(from, frame, now_)) send(*to, bytes);
}

ClusterNetwork::Port* ClusterNetwork::port_at(LinkId link) {
  const auto found = std::ranges::find(ports_, link, &Port::connection_);
  return found != ports_.end() ? &*found : nullptr;
}

}  // namespace askbus::testkit
