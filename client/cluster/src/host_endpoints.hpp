// The two endpoints that each hosted service has.
#pragma once

#include "shard_host.hpp"

namespace askbus::cluster {

/// The member of the service, under /system. It tells callers which shards are here.
class Announcer : public RpcEndpoint {
 public:
  using Shards = detail::entities::Shards;
  using Handles = Messages<detail::entities::AskShards, detail::entities::Superseded>;

  /// Has it hear of a new list, from any thread.
  static void tell(detail::Cell& announcer, Shards shards) {
    announcer.control([shards = std::move(shards)](detail::Cell& cell) {
      detail::Lifecycle& life = detail::ActorCell::of(cell).life;
      if (life.is_live()) static_cast<Announcer&>(life.object()).announce(shards);
    });
  }

  explicit Announcer(std::function<void()> on_superseded) : on_superseded_(std::move(on_superseded)) {}

  void receive(detail::entities::Superseded /*notice*/) const { on_superseded_(); }

  void receive_and_reply(detail::entities::AskShards question, Responder<Shards> responder) {
    if (question.known != shards_.version) return responder.reply(shards_);
    detail::sweep_if_full(waiting_, &Responder<Shards>::cancelled);
    waiting_.push_back(std::move(responder));
  }

  void on_stop() { announce({.version = shards_.version + 1}); }

 private:
  void announce(const Shards& shards) {
    shards_ = shards;
    for (const Responder<Shards>& each : std::exchange(waiting_, {})) each.reply(shards_);
  }

  std::function<void()> on_superseded_;
  Shards shards_;
  std::vector<Responder<Shards>> waiting_;
};

/// The parent of the entities, at /user/SERVICE. It goes round the shards four times in each `idle`.
class Sweeper : public RpcEndpoint {
 public:
  Sweeper(std::weak_ptr<ShardHost> host, std::size_t shards, Duration idle) : host_(std::move(host)) {
    using std::chrono::milliseconds;
    const Duration each = std::min<Duration>(idle, std::chrono::hours(1)) / 4 / shards;
    const Duration tick = shards == 1 ? milliseconds(1000) : std::max<Duration>(each, milliseconds(20));
    const std::size_t at_once = std::clamp<std::size_t>(tick / std::max(each, Duration(1)), 1, shards);
    schedule_repeating(tick, [this, shards, at_once] {
      const std::shared_ptr<ShardHost> living = host_.lock();
      for (std::size_t count = 0; living && count < at_once; ++count) living->sweep(next_++ % shards);
    });
  }

 private:
  std::weak_ptr<ShardHost> host_;
  std::size_t next_ = 0;
};

}  // namespace askbus::cluster
