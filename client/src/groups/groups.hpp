#pragma once

#include "groups/entities/entity_mount.hpp"
#include "groups/memberships.hpp"
#include "groups/topic.hpp"
#include "system/extension.hpp"

namespace askbus::detail {

/// An env's dealings with services and topics: those that it posts to, and those that its endpoints are in.
/// Any thread may call it.
class Groups final : public Extension {
 public:
  /// Plugs itself into the mounts, and into the transport if there is one.
  Groups(std::shared_ptr<Runtime> runtime, const std::shared_ptr<Transport>& transport, Dispatcher& dispatcher,
         Mounts& mounts);

  /// Each starts to follow the group, if this env does not yet. They throw invalid_argument or overloaded.
  std::shared_ptr<Service> service(std::string_view cluster, std::string_view name);
  Target publication_to(std::string_view name, const PublishOptions& options);

  [[nodiscard]] const std::shared_ptr<EntityMount>& entities() const { return entities_; }
  Memberships& memberships() { return *memberships_; }
  [[nodiscard]] const std::shared_ptr<Registrar>& registrar() const { return registrar_; }

  void add_flows(std::vector<Inspection::Flow>& flows);

  void begin_shutdown() override;
  void flush(const Gate::Holder& gate) override;
  void close() override;

 private:
  struct Followed {
    std::shared_ptr<GroupView> view;
    bool used = true;  ///< Since the last sweep.
  };

  /// Returns those that were dropped to make room, to be destroyed without the lock.
  std::vector<std::shared_ptr<GroupView>> make_room();
  std::shared_ptr<Topic> topic(std::string_view name);
  void start(const std::shared_ptr<GroupView>& view, bool closed) const;

  std::vector<std::shared_ptr<Service>> services_named(std::string_view name);

  /// Gives up the publications that are left, and returns what their subscribers must be told.
  std::vector<Gap> abandon_publications();

  const std::shared_ptr<Registrar> registrar_;
  Runtime& runtime_ = *registrar_->runtime;
  const std::shared_ptr<TopicMount> mount_;
  const std::shared_ptr<Publisher> publisher_ = std::make_shared<Publisher>(registrar_);
  const std::shared_ptr<PoolMount> pools_ = std::make_shared<PoolMount>();
  const std::shared_ptr<EntityMount> entities_ = std::make_shared<EntityMount>(registrar_->runtime);
  const std::shared_ptr<Memberships> memberships_;
  std::atomic<std::uint64_t> last_version_ = 0;  // Of retained values.

  std::mutex mutex_;                                       // Guards the rest. Taken after that of the memberships.
  std::map<std::string, Followed, std::less<>> services_;  // By "NAME/CLUSTER".
  StringMap<Followed> topics_;
  std::shared_ptr<GroupStash> publications_;  // One for all topics, since a pattern gets several in order.
  TimePoint next_sweep_;
  bool closed_ = false;
};

}  // namespace askbus::detail
