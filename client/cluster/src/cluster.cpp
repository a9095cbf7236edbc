#include <askbus/cluster.hpp>

#include "actor/stop_protocol.hpp"
#include "api/wiring.hpp"
#include "coordinator_thread.hpp"
#include "host_endpoints.hpp"
#include "settings.hpp"
#include "system/shutdown.hpp"

namespace askbus {
namespace cluster {
namespace {

/// It waits for a server as an env does for its broker.
std::unique_ptr<Store> open_store(const ClusterOptions& options, const EnvOptions& env) {
  const bool is_etcd = options.store.starts_with(etcd_scheme);
  check_setting(!options.store.empty() && (is_etcd || options.store.find("://") == std::string::npos), "store",
                "the file of a SQLite database, or etcd://HOST:PORT");
  for (const TimePoint until = after(std::chrono::steady_clock::now(), env.connect_timeout);;) {
    try {
      return is_etcd ? open_etcd(options, env.insecure) : open_sqlite(options.store);
    } catch (const Error& why) {
      if (why.code() != ErrorCode::unreachable || std::chrono::steady_clock::now() >= until) throw;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

}  // namespace

/// Puts the parts of a Cluster together, and takes them down.
class Node {
 public:
  Node(RpcEnv& env, const ClusterOptions& options) : env_(env), runtime_(env.wiring().runtime) {
    check_setting(options.lease >= std::chrono::seconds(2) && options.lease <= std::chrono::hours(1), "lease",
                  "from 2 s to an hour");
    const auto open = [&] { return open_store(options, runtime_->options()); };
    coordinator_ = std::make_shared<CoordinatorThread>(runtime_, open(), options.lease);
    loader_ = std::make_shared<StoreWorker>(StoreWorker::Job::load, open(), runtime_->log(), nullptr);
    committer_ = std::make_shared<StoreWorker>(StoreWorker::Job::commit, open(), runtime_->log(),
                                               [coordinator = coordinator_] { coordinator->wake(false); });
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~Node() {
    coordinator_->leave_and_wait();
    loader_->stop();
    committer_->stop();
    for (const Hosted& each : hosted_) take_down(each);
  }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  void add(std::string_view service, bool is_singleton, const EntityOptions& options, Recipe recipe) {
    detail::check_may_block();
    check_service_name(service);
    check_positive("idle", options.idle);
    detail::Wiring& wiring = env_.wiring();
    const auto leave = [coordinator = coordinator_](detail::Gate::Holder gate) { coordinator->leave(std::move(gate)); };
    const auto host = std::make_shared<ShardHost>(
        ShardHost::Parts{*wiring.dispatcher, mount_, loader_, committer_, leave}, is_singleton, options);
    host->service = service;
    host->recipe = std::move(recipe);
    host->pool = runtime_->engine().pool();

    Hosted hosted{.service = host->service};
    try {
      start_endpoints(wiring, host, options, hosted);
      mount_->add(service, host);
      hosted.is_mounted = true;
      const Future<void> joined =
          wiring.refs->groups->memberships().join(*hosted.announcer, detail::GroupKind::service, service, {});
      if (!runtime_->options().connect_in_background) joined.get();
      coordinator_->add({host->service, is_singleton, host});
    } catch (...) {
      take_down(hosted);
      throw;
    }
    const std::scoped_lock lock(mutex_);
    hosted_.push_back(std::move(hosted));
  }

  [[nodiscard]] bool is_inherited() const { return runtime_->is_inherited(); }

 private:
  struct Hosted {
    std::string service;
    std::shared_ptr<detail::Cell> parent = {}, announcer = {};
    bool is_mounted = false;
  };

  void start_endpoints(detail::Wiring& wiring, const std::shared_ptr<ShardHost>& host, const EntityOptions& options,
                       Hosted& hosted) const {
    detail::Dispatcher& dispatcher = *wiring.dispatcher;
    if (runtime_->shutting_down()) throw runtime_->shutdown_error();
    hosted.parent = dispatcher.spawn(*dispatcher.user(), {.name = host->service},
                                     detail::make_factory<Sweeper>(host, host->shard_count(), options.idle));
    const std::string_view prefix = detail::entities::host_path.substr(std::string_view("/system/").size());
    hosted.announcer = dispatcher.spawn_system(
        concat(prefix, hosted.parent->uid()),
        detail::make_factory<Announcer>([coordinator = coordinator_] { coordinator->wake(true); }));
    host->set_endpoints(hosted.parent, [announcer = hosted.announcer](detail::entities::Shards shards) {
      Announcer::tell(*announcer, std::move(shards));
    });
  }

  /// It waits for the entities, whose constructors' arguments may not outlast the Cluster.
  void take_down(const Hosted& hosted) const {
    if (hosted.is_mounted) mount_->remove(hosted.service);
    if (hosted.announcer) detail::stop(*hosted.announcer);
    if (!hosted.parent || runtime_->ended()) return;
    detail::stop(*hosted.parent);
    if (detail::this_thread().may_block)
      std::ignore = detail::when_ended(hosted.parent, forever).wait_for(runtime_->options().shutdown_timeout);
  }

  RpcEnv& env_;
  const std::shared_ptr<detail::Runtime> runtime_;
  const std::shared_ptr<detail::EntityMount> mount_ = env_.wiring().refs->groups->entities();
  std::shared_ptr<CoordinatorThread> coordinator_;
  std::shared_ptr<StoreWorker> loader_, committer_;
  std::mutex mutex_;
  std::vector<Hosted> hosted_;
};

}  // namespace cluster

Cluster::Cluster(RpcEnv& env, const ClusterOptions& options) : node_(std::make_unique<cluster::Node>(env, options)) {}

// A child of fork() has none of its threads.
Cluster::~Cluster() {
  if (node_->is_inherited()) std::ignore = node_.release();
}

void Cluster::add(std::string_view service, bool is_singleton, const EntityOptions& options, cluster::Recipe recipe) {
  node_->add(service, is_singleton, options, std::move(recipe));
}

}  // namespace askbus
