#include <askbus/testkit/test_cluster.hpp>

#include "api/env_parts.hpp"
#include "ask/current_turn.hpp"
#include "cluster_network.hpp"
#include "exec/stepped_engine.hpp"
#include "hash.hpp"
#include "manual_engine.hpp"
#include "settings.hpp"

namespace askbus::testkit {

class TestCluster::Parts {
 public:
  Parts() = default;
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  // Those that have crashed go last, with nobody left to hear them.
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~Parts() {
    for (const bool crashed : {false, true}) {
      for (Node& node : std::views::reverse(nodes_)) {
        if (!node.env || node.has_crashed != crashed) continue;
        node.has_crashed = false;
        if (crashed) node.port->sessions.reset();
        node.env.reset();
        network.end(*node.port, true);
        node.port->sessions.reset();
        node.engine->cluster = nullptr;
      }
    }
  }

  RpcEnv& add(EnvOptions options) {
    check_setting(options.listen.empty() && options.brokers.empty(), "the listen and brokers of a TestCluster's env",
                  "empty");
    const auto has_the_name = [&](const Node& each) { return each.is_up() && each.env->name() == options.name; };
    if (std::ranges::any_of(nodes_, has_the_name))
      throw Error(ErrorCode::name_taken, concat("env ", quote(options.name), " is running"));
    options.brokers = {std::string(ClusterNetwork::broker_address)};
    options.shortcuts = false;

    Node node{.engine = std::make_shared<NodeEngine>(), .port = &network.add_port()};
    node.engine->set_clock(now);
    std::shared_ptr<detail::Runtime> runtime;
    const auto make_transport = [&](const std::shared_ptr<detail::Runtime>& its_runtime,
                                    std::shared_ptr<const detail::Mounts> mounts) {
      runtime = its_runtime;
      node.port->self = {.name = runtime->id().name,
                         .incarnation = runtime->id().incarnation,
                         .max_message_size = runtime->options().max_message_size,
                         .timeout = std::min<Duration>(runtime->options().peer_timeout, std::chrono::hours(1))};
      return node.port->sessions
          .emplace(runtime, std::move(mounts), *node.port, nullptr, [woken = woken_] { *woken = true; })
          .transport();
    };
    try {
      node.env = std::make_unique<RpcEnv>(
          std::move(options), detail::EnvParts{node.engine, make_transport, 1 + (mix(nodes_.size()) >> 1U)});
    } catch (...) {
      network.end(*node.port, true);
      throw;
    }
    node.engine->cluster = this;
    stepped_here_ = detail::step_on_this_thread(node.engine);
    RpcEnv& env = *nodes_.emplace_back(std::move(node)).env;
    drive([] { return false; }, {});
    return env;
  }

  ClusterNetwork::Port& port_of(const RpcEnv& env) { return *node_of(env).port; }

  void crash(const RpcEnv& env) {
    node_of(env).has_crashed = true;
    network.end(port_of(env), false);
  }

  /// Runs work, and when there is none moves the clock on.
  void drive(const std::function<bool()>& done, Duration limit) {
    const TimePoint deadline = after(now, limit);
    const TimePoint hopeless = after(now, std::chrono::hours(1));
    while (!done()) {
      if (step()) continue;
      if (done() || now >= deadline) break;
      if (limit == forever && now >= hopeless)
        throw Error(ErrorCode::invalid_argument, "this wait has not ended in an hour of the test cluster's time");
      now = std::min({std::max(next_, now + std::chrono::microseconds(1)), deadline, now + std::chrono::minutes(1)});
      for (const Node& node : nodes_) node.engine->set_clock(now);
    }
  }

  TimePoint now = ManualEngine().now();
  ClusterNetwork network{now};

 private:
  /// Whatever would block in its env steps the whole cluster.
  struct NodeEngine final : ManualEngine {
    bool drive(const std::function<bool()>& done, Duration limit) override {
      if (cluster == nullptr) return ManualEngine::drive(done, limit);
      cluster->drive(done, limit);
      return true;
    }

    Parts* cluster = nullptr;
  };

  struct Node {
    std::shared_ptr<NodeEngine> engine;
    ClusterNetwork::Port* port;
    std::unique_ptr<RpcEnv> env = {};
    bool has_crashed = false;

    [[nodiscard]] bool is_up() const { return !has_crashed && port->sessions && !port->sessions->closed(); }
  };

  Node& node_of(const RpcEnv& env) {
    const auto found = std::ranges::find(nodes_, &env, [](const Node& each) { return each.env.get(); });
    if (found == nodes_.end())
      throw Error(ErrorCode::invalid_argument, concat("env ", quote(env.name()), " is not of this TestCluster"));
    return *found;
  }

  // Gives each env one turn, and passes frames on. Returns false if there was nothing to do.
  bool step() {
    bool moved = false;
    for (const Node& node : nodes_) moved = (!node.has_crashed && node.engine->step()) || moved;

    const detail::Scoped no_turn(detail::current_turn(), {});
    const detail::Scoped never_blocking(detail::this_thread().may_block, false);
    *woken_ = false;
    next_ = network.tick();
    for (const Node& node : nodes_) {
      if (!node.is_up()) continue;
      // A frame that is left open for more goes at the second look.
      const TimePoint next = node.port->sessions->work(now);
      next_ = std::min(next_, next <= now && node.is_up() ? node.port->sessions->work(now) : next);
    }
    while (network.step()) moved = true;
    if (moved || *woken_) return true;

    // The sessions may have given the endpoints work, or have set timers.
    for (const Node& node : nodes_) {
      if (node.has_crashed) continue;
      if (node.engine->step()) return true;
      next_ = std::min(next_, node.engine->next_timer());
    }
    return *woken_;
  }

  std::list<Node> nodes_;
  std::shared_ptr<detail::Engine> stepped_here_;
  const std::shared_ptr<bool> woken_ = std::make_shared<bool>();  // An env's refs may outlast the cluster, and wake it.
  TimePoint next_ = never;
};

TestCluster::TestCluster() : parts_(std::make_unique<Parts>()) {}

TestCluster::~TestCluster() = default;

RpcEnv& TestCluster::add(EnvOptions options) { return parts_->add(std::move(options)); }

void TestCluster::partition(const RpcEnv& one, const RpcEnv& other) {
  parts_->network.separate(parts_->port_of(one).self.name, parts_->port_of(other).self.name);
}

void TestCluster::partition(const RpcEnv& env) { parts_->network.cut_off(parts_->port_of(env)); }

void TestCluster::heal() { parts_->network.heal(); }

void TestCluster::crash(const RpcEnv& env) { parts_->crash(env); }

void TestCluster::crash_broker() { parts_->network.crash_broker(); }

void TestCluster::run() { advance({}); }

void TestCluster::advance(Duration time) {
  parts_->drive([] { return false; }, time);
}

TimePoint TestCluster::now() const { return parts_->now; }

}  // namespace askbus::testkit
