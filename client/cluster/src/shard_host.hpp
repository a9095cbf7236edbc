#pragma once

#include <askbus/responder.hpp>

#include "activation.hpp"
#include "actor/dispatcher.hpp"
#include "groups/entities/entity_mount.hpp"
#include "shard_keeper.hpp"
#include "store_worker.hpp"
#include "string_map.hpp"

namespace askbus::cluster {

/// The entities of one service in this env, by shard. Any thread may call it.
class ShardHost final : public detail::EntityHost,
                        public Shards,
                        public Home,
                        public std::enable_shared_from_this<ShardHost> {
 public:
  struct Parts {
    detail::Dispatcher& dispatcher;  ///< It is used only while a shard is open.
    std::shared_ptr<const detail::EntityMount> mount;
    std::shared_ptr<StoreWorker> loader, committer;
    std::function<void(detail::Gate::Holder)> leave;
  };

  ShardHost(Parts parts, bool is_singleton, const EntityOptions& options);

  /// Before any shard opens. The first is the parent of its entities, and the second is sent each new list of shards.
  void set_endpoints(std::shared_ptr<detail::Cell> parent, std::function<void(detail::entities::Shards)> announce);
  [[nodiscard]] std::size_t shard_count() const { return shards_.size(); }
  /// Ends the entities of a shard that have been idle for too long, or starts a singleton that has stopped.
  void sweep(std::size_t index);

  std::optional<Error> take(const detail::entities::Route& route, std::unique_ptr<detail::Mail>& run) override;
  [[nodiscard]] std::uint64_t draining_token(std::uint64_t key_hash) const override;
  [[nodiscard]] Inspection::Entities describe() const override;
  void leave(detail::Gate::Holder gate) override { parts_.leave(std::move(gate)); }

  void open(std::size_t index, std::uint64_t token, const std::shared_ptr<Lease>& lease) override;
  void pause(std::size_t index) override;
  void unpause(std::size_t index) override;
  bool is_pinned(std::size_t index) override;
  void close(std::size_t index) override;
  bool drain(std::size_t index) override;
  bool seal(std::size_t index) override;
  void abandon() override;
  void resume() override;
  void settle(const std::string& trouble) override;

  void load(std::shared_ptr<Activation> activation) override { parts_.loader->add(std::move(activation)); }
  void commit(std::shared_ptr<Activation> activation) override { parts_.committer->add(std::move(activation)); }
  void finished(const Activation& activation) override;

 private:
  struct Stay {
    std::shared_ptr<Activation> activation;
    std::shared_ptr<detail::Cell> cell;
  };
  struct Held {
    detail::entities::Route route;
    std::unique_ptr<detail::Mail> run;
    std::optional<Error> refusal = {};
  };
  struct Pause {
    std::vector<Held> held;
    std::size_t count = 0;
    std::size_t bytes = 0;
  };
  struct Shard {
    mutable std::mutex mutex;                       ///< Taken before an activation's.
    std::uint64_t token = 0;                        ///< 0 while it is closed.
    std::atomic<std::uint64_t> draining_token = 0;  ///< From its closing until it is sealed.
    std::shared_ptr<Lease> lease;
    std::optional<Pause> pause;
    std::vector<std::string> pins;  ///< The keys that have been busy since a pause began.
    /// The last of a key's takes its mail. Each loads the state when those before it have finished.
    StringMap<std::vector<Stay>> stays;
    detail::NameTable<Activation> takers;  ///< Those last ones, with fewer cache misses.
  };

  [[nodiscard]] std::size_t index_of(std::string_view key) const;
  [[nodiscard]] std::string_view key_of(const detail::entities::Route& route) const {
    return is_singleton_ ? std::string_view() : *route.key;
  }
  // Under the shard's mutex.
  std::optional<Error> hold(Pause& pause, const detail::entities::Route& route, std::unique_ptr<detail::Mail>& run);
  std::optional<Error> post_run(Shard& shard, const detail::entities::Route& route, std::unique_ptr<detail::Mail>& run);
  /// These two throw if the env has no more room for endpoints.
  Activation& taker_for(Shard& shard, std::string_view key);
  void post(Shard& shard, std::string_view key, std::unique_ptr<detail::Mail>& mail, bool is_send);
  static bool is_busy(const Stay& stay);
  static void stop_unless_busy(const Stay& stay);
  static std::vector<Stay> stays_in(const Shard& shard);

  const Parts parts_;
  const bool is_singleton_;
  const EntityOptions options_;
  std::vector<Shard> shards_;
  std::shared_ptr<detail::Cell> parent_;
  std::function<void(detail::entities::Shards)> announce_;
  std::atomic<std::uint64_t> last_successor_ = 0;
  std::atomic<std::size_t> open_shards_ = 0;

  mutable std::mutex mutex_;  // Guards the rest.
  detail::entities::Shards announced_;
};

}  // namespace askbus::cluster
