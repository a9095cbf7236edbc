// fault-peer NAME LISTEN ADVERTISE ROUTE [BROKER...]: an env for the fault tests to kill, freeze and flood.
//
// It serves two Counters, /user/counter and /user/stalled. It obeys one command a line of standard input, answers each
// with the count of messages that it has sent, and returns from main when the input ends.
//
//   release          lets /user/stalled begin, in the hosted envs too
//   send N URI       sends N Numbers
//   join N URI       starts N more envs, each of which asks once
//   ask              each of those asks again
//   flood            each of those sends until `leave`
//   leave            those shut down
//   churn N URI      N times, one env joins and leaves
//   meet N URI       asks N times
//   host N           starts the env NAME-N with a /user/stalled, and answers instead with its port, or 0
//   queued           answers instead with how many messages are in the hosted envs' inboxes
//   heap             answers instead with the bytes that are allocated

#include <malloc.h>

#include <atomic>
#include <future>
#include <iostream>
#include <list>
#include <sstream>
#include <thread>

#include "counter.hpp"
#include "support/route.hpp"

namespace askbus::test::faults {
namespace {

class Stalled : public Counter {
 public:
  explicit Stalled(const std::shared_future<void>& released) { released.wait(); }

  using RpcEndpoint::on_disconnected;  // Those events would pile up in its inbox.
};

/// One of many envs in this process. It adds what it has sent to `total`.
class Guest {
 public:
  Guest(const EnvOptions& options, const std::string& uri, std::atomic<std::uint64_t>& total)
      : env_(options), target_(env_.setup_endpoint_ref(uri)), total_(total) {
    ask();
  }

  void ask() { target_.ask<AskedNumber>(env_.id().incarnation, next()).get(); }

  void flood(const std::stop_token& stop) {
    flooder_ = std::jthread([this, stop] {
      while (!stop.stop_requested()) target_.send(Number{env_.id().incarnation, next()});
    });
  }

 private:
  std::uint64_t next() {
    ++total_;
    return ++sent_;
  }

  RpcEnv env_;
  RpcEndpointRef target_;
  std::atomic<std::uint64_t>& total_;
  std::uint64_t sent_ = 0;
  std::jthread flooder_;
};

class Peer {
 public:
  explicit Peer(const EnvOptions& options) : env_(options) {
    guest_options_.brokers = options.brokers;
    guest_options_.threads = 1;
    env_.setup_endpoint<Counter>("counter");
    add_stalled(env_);
    std::cerr << "ready " + env_.address() + "\n";
  }

  std::uint64_t obey(const std::string& line) {
    std::string command;
    std::uint64_t count = 0;
    std::string uri;
    std::istringstream(line) >> command >> count >> uri;
    if (command == "release") {
      stall_.reset();
    } else if (command == "send") {
      const Selection target = env_.select(uri);
      while (count-- > 0) target.send(Number{env_.id().incarnation, ++sent_});
    } else if (command == "join") {
      while (count-- > 0) guests_.emplace_back(guest_options_, uri, sent_);
    } else if (command == "ask") {
      for (Guest& guest : guests_) guest.ask();
    } else if (command == "flood") {
      for (Guest& guest : guests_) guest.flood(leaving_.get_token());
    } else if (command == "leave") {
      std::exchange(leaving_, {}).request_stop();
      guests_.clear();
    } else if (command == "churn") {
      while (count-- > 0) const Guest guest(guest_options_, uri, sent_);
    } else if (command == "meet") {
      while (count-- > 0) env_.select(uri).ask(Report{}).get();
    } else if (command == "host") {
      return host(env_.name() + "-" + std::to_string(count));
    } else if (command == "queued") {
      return queued();
    } else if (command == "heap") {
      const struct mallinfo2 heap = mallinfo2();
      return heap.uordblks + heap.hblkhd;
    } else {
      throw std::invalid_argument("no such command: " + line);
    }
    return sent_;
  }

 private:
  void add_stalled(RpcEnv& env) const {
    env.setup_endpoint<Stalled>({.name = "stalled", .own_thread = true}, released_);
  }

  std::uint16_t host(const std::string& name) {
    EnvOptions options = guest_options_;
    options.name = name;
    if (options.brokers.empty()) options.listen = "127.0.0.1:0";
    options.heartbeat = EnvOptions().heartbeat;
    options.peer_timeout = ample;
    options.spin = false;                  // Hundreds of envs share the cores.
    options.inbox_limit.bytes = 64 * kib;  // Hundreds of full inboxes must fit in memory.
    RpcEnv& env = hosted_.emplace_back(options);
    add_stalled(env);
    return env.address().empty() ? 0 : HostPort::parse(env.address()).port;
  }

  [[nodiscard]] std::uint64_t queued() const {
    std::uint64_t total = 0;
    for (const RpcEnv& env : hosted_) total += env.select("/system/inspect").ask(Inspect{}).get().queued;
    return total;
  }

  RpcEnv env_;
  std::list<RpcEnv> hosted_;
  std::optional<std::promise<void>> stall_{std::in_place};  // Destroying it ends the wait.
  std::shared_future<void> released_ = stall_->get_future();
  EnvOptions guest_options_ = settings();
  std::atomic<std::uint64_t> sent_ = 0;
  std::stop_source leaving_;
  std::list<Guest> guests_;
};

}  // namespace
}  // namespace askbus::test::faults

int main(int argc, char** argv) try {
  namespace faults = askbus::test::faults;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  askbus::EnvOptions options = faults::settings();
  options.name = arguments.at(0);
  options.listen = arguments.at(1);
  options.advertise = arguments.at(2);
  askbus::test::keep_to(static_cast<askbus::test::Route>(std::stoi(arguments.at(3))), options);
  options.brokers.assign(arguments.begin() + 4, arguments.end());
  askbus::raise_descriptor_limit();

  faults::Peer peer(options);
  for (std::string line; std::getline(std::cin, line);) std::cout << peer.obey(line) << '\n' << std::flush;
  return 0;
} catch (const std::exception& error) {
  std::cerr << "fault-peer: " << error.what() << '\n';
  return 1;
}
