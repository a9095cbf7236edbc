#pragma once

#include <memory>
#include <vector>

#include "link.hpp"
#include "world.hpp"

namespace askbus::simulation {

class Process;

/// A place where processes run, one after another. Its name is theirs.
struct Machine {
  std::string name;
  std::shared_ptr<Process> process = {};
  std::uint64_t host = 0;  ///< Those with the same can share a ring.

  [[nodiscard]] std::string address() const { return name + ":1"; }
};

/// One end of a connection.
struct Socket {
  Machine* here;
  Machine* there;
  Process* owner;  ///< Null once it is closed.
  std::weak_ptr<Socket> far_end = {};
  bool cut = false;
  LinkId link = {};
  TimePoint last_arrival = {};
  bool is_ring = false;  ///< No fault of a path touches it, and its end is always noticed.
};

/// How the way from one machine to another stands. Each fault lasts until its time.
struct Path {
  Duration latency = {};
  std::size_t rate = 0;    ///< Bytes a second, for all its connections together. 0 is no limit.
  std::size_t buffer = 0;  ///< With so many bytes waiting for that, its sockets are full.
  TimePoint busy = {};     ///< Until then it carries what it has been given.

  TimePoint stalled = {};   ///< Nothing gets through until then, and nothing is lost.
  TimePoint muted = {};     ///< Session frames are dropped.
  TimePoint erratic = {};   ///< Session frames are dropped, repeated, or overtaken.
  TimePoint refusing = {};  ///< No connection can be made.
};

/// Acts on each frame as a bug in its sender would. Emptying the frame drops it.
using Tamper = std::function<void(const Machine& from, std::string& frame)>;

/// Connections between machines. As with TCP, a sender learns that one is cut at the latest when it next sends.
class FakeNetwork {
 public:
  FakeNetwork(World& world, Tamper tamper, bool is_narrow)
      : world_(world), tamper_(std::move(tamper)), is_narrow_(is_narrow) {}

  World& world() { return world_; }
  Machine& add_machine(std::string name);
  Path& path(const Machine& from, const Machine& to);

  std::shared_ptr<Socket> connect(Process& owner, const std::string& address, bool is_ring);
  void send(const std::shared_ptr<Socket>& socket, std::string frame);

  /// When the socket will next take a frame. send() itself never refuses one.
  TimePoint room_at(const Socket& socket);

  /// With `tell`, the far end hears of it after the last frame.
  void close(Socket& socket, bool tell = true);
  void close_all(const Process& owner, bool tell);

  /// Breaks the connections between two machines, and loses what is in them. `first` is told at once.
  void cut(const Machine& first, const Machine& second, bool tell_second);

  std::size_t shortcuts_used = 0;  ///< Counted at each end that has got envelopes by one.

 private:
  TimePoint in_order(Socket& from, std::size_t bytes = 0);
  void deliver(const std::weak_ptr<Socket>& to, TimePoint time, std::string frame);

  World& world_;
  Tamper tamper_;
  bool is_narrow_;                           // Paths have rates.
  std::map<std::string, Machine> machines_;  // By address.
  std::map<std::pair<const Machine*, const Machine*>, Path> paths_;
  std::vector<std::shared_ptr<Socket>> sockets_;  // Those that are open.
};

/// A frame in words, for the trace.
std::string describe(std::string_view frame);

}  // namespace askbus::simulation
