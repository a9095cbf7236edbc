#pragma once

#include <askbus/inspection.hpp>

#include <map>
#include <mutex>

#include "ask/mount.hpp"
#include "exec/gate.hpp"
#include "groups/entities/protocol.hpp"

namespace askbus::detail {

/// One service's entities in this env, as the library `askbus::cluster` has them. Any thread may call it.
class EntityHost {
 public:
  virtual ~EntityHost() = default;

  /// Never waits. Each message of `run` has a reply channel. If it gives a refusal, it leaves the run alone.
  virtual std::optional<Error> take(const entities::Route& route, std::unique_ptr<Mail>& run) = 0;
  /// While it serves no shard, but still has entities in that of this key: the token under which this env's own
  /// messages get in. Otherwise 0. It takes no lock.
  [[nodiscard]] virtual std::uint64_t draining_token(std::uint64_t key_hash) const = 0;
  [[nodiscard]] virtual Inspection::Entities describe() const = 0;
  /// The env is shutting down. It holds the gate until all state is stored and its shards are free.
  virtual void leave(Gate::Holder gate) = 0;
};

/// The hosts of this env, at `/entities/SERVICE/KEY`. Any thread may call it.
class EntityMount final : public Mount, public std::enable_shared_from_this<EntityMount> {
 public:
  explicit EntityMount(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  /// Throws name_taken or shutting_down.
  void add(std::string_view service, std::shared_ptr<EntityHost> host);
  void remove(std::string_view service);
  void leave_all(const Gate::Holder& gate);
  [[nodiscard]] std::vector<Inspection::Entities> describe() const;
  /// Null if there is none.
  [[nodiscard]] std::shared_ptr<EntityHost> host_of(std::string_view service) const;

  /// Tells the caller of each message.
  void refuse(const entities::Route& route, Mail& run, const Error& why) const;

  std::optional<Error> deliver(MailSource& source) override;
  [[nodiscard]] std::shared_ptr<Recipient> find(const wire::Route& route) const override;
  std::optional<Error> signal(Recipient& /*found*/, Signal /*signal*/,
                              const std::shared_ptr<ReplyChannel>& /*watcher*/) override {
    return Error(ErrorCode::invalid_argument, "it is not an endpoint");
  }

 private:
  class Door;

  /// Tells each caller if it is refused.
  void pass_on(const wire::Route& route, std::unique_ptr<Mail> run) const;
  [[nodiscard]] std::vector<std::shared_ptr<EntityHost>> all() const;

  const std::shared_ptr<Runtime> runtime_;
  mutable SpinLock mutex_;
  std::map<std::string, std::shared_ptr<EntityHost>, std::less<>> hosts_;
};

}  // namespace askbus::detail
