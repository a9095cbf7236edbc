#include "groups/groups.hpp"

namespace askbus::detail {

Groups::Groups(std::shared_ptr<Runtime> runtime, const std::shared_ptr<Transport>& transport, Dispatcher& dispatcher,
               Mounts& mounts)
    : registrar_(std::make_shared<Registrar>(std::move(runtime), transport)),
      mount_(std::make_shared<TopicMount>(registrar_->runtime, transport ? &transport->broker_links() : nullptr)),
      memberships_(std::make_shared<Memberships>(*registrar_, dispatcher, *mount_, *pools_,
                                                 [this](std::string_view name) { return services_named(name); })) {
  mounts.add(topics_path, mount_);
  mounts.add(pools_path, pools_);
  mounts.add(entities::mount_path, entities_);
  if (transport) transport->add_listener(*mount_);
  if (!registrar_->client) return;
  registrar_->client->on_synced = [this](TimePoint time) { publisher_->confirmed(time); };
  registrar_->client->last_gaps = [this] { return abandon_publications(); };
}

std::shared_ptr<Service> Groups::service(std::string_view cluster, std::string_view name) {
  const std::string key = concat(name, "/", cluster);
  std::vector<std::shared_ptr<GroupView>> dropped;
  std::unique_lock lock(mutex_);
  if (const auto known = services_.find(key); known != services_.end()) {
    known->second.used = true;
    return std::static_pointer_cast<Service>(known->second.view);
  }
  dropped = make_room();
  const Registration::Request request{registrar_->next_id(), GroupKind::service, std::string(name),
                                      std::string(cluster)};
  auto service =
      std::make_shared<Service>(registrar_, request, std::make_shared<GroupStash>(registrar_->runtime), entities_);
  const bool closed = closed_;
  if (!closed) services_[key] = {service};
  lock.unlock();

  for (const auto& idle : dropped) idle->unfollow();
  memberships_->introduce(*service);
  start(service, closed);
  return service;
}

std::shared_ptr<Topic> Groups::topic(std::string_view name) {
  std::vector<std::shared_ptr<GroupView>> dropped;
  std::unique_lock lock(mutex_);
  if (const auto known = topics_.find(name); known != topics_.end()) {
    known->second.used = true;
    return std::static_pointer_cast<Topic>(known->second.view);
  }
  wire::check_group_name(GroupKind::topic, name, false);
  dropped = make_room();
  const auto stash = publications_ ? publications_ : std::make_shared<GroupStash>(registrar_->runtime);
  auto topic = std::make_shared<Topic>(
      registrar_, Registration::Request{registrar_->next_id(), GroupKind::topic, std::string(name)}, stash, publisher_,
      mount_);
  const bool closed = closed_;
  if (!closed) {
    publications_ = stash;
    topics_[std::string(name)] = {topic};
  }
  lock.unlock();

  for (const auto& idle : dropped) idle->unfollow();
  start(topic, closed);
  publisher_->renew_lease();
  return topic;
}

Target Groups::publication_to(std::string_view name, const PublishOptions& options) {
  Target target{.recipient = topic(name)};
  if (options.retain)
    target.headers = std::make_shared<const Headers>(Headers{.retained = {.version = ++last_version_}});
  return target;
}

std::vector<std::shared_ptr<Service>> Groups::services_named(std::string_view name) {
  const std::string prefix = concat(name, "/");
  std::vector<std::shared_ptr<Service>> found;
  const std::scoped_lock lock(mutex_);
  for (auto each = services_.lower_bound(prefix); each != services_.end() && each->first.starts_with(prefix); ++each) {
    found.push_back(std::static_pointer_cast<Service>(each->second.view));
  }
  return found;
}

void Groups::add_flows(std::vector<Inspection::Flow>& flows) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, service] : services_) static_cast<Service&>(*service.view).add_flows(flows);
  for (auto each = topics_.begin(); each != topics_.end() && flows.size() < Inspect::most_flows; ++each)
    flows.push_back(static_cast<const Topic&>(*each->second.view).flow());
}

void Groups::begin_shutdown() {
  entities_->leave_all(nullptr);
  memberships_->withdraw_all();
}

void Groups::flush(const Gate::Holder& gate) {
  if (runtime_.shutting_down()) entities_->leave_all(gate);
  std::unique_lock lock(mutex_);
  const std::shared_ptr<GroupStash> publications = publications_;
  std::vector<std::shared_ptr<Service>> services;
  services.reserve(services_.size());
  for (const auto& [key, service] : services_) services.push_back(std::static_pointer_cast<Service>(service.view));
  lock.unlock();
  if (publications) {
    Gate released;
    publications->hold_until_released(released.hold());
    released.close([publisher = publisher_, gate] { publisher->hold_until_delivered(gate); });
  }
  for (const auto& service : services) {
    service->stash().hold_until_released(gate);
    service->hold_until_sent(gate);
  }
}

std::vector<Gap> Groups::abandon_publications() {
  std::vector<Gap> gaps = publisher_->close(runtime_.shutdown_error());
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, topic] : topics_) {
    if (static_cast<const Topic&>(*topic.view).has_unlisted_mail()) gaps.push_back({.env = {}, .topic = name});
  }
  return gaps;
}

void Groups::close() {
  mount_->retained->close();
  publisher_->close(runtime_.shutdown_error());
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto services = std::exchange(services_, {});
  const auto topics = std::exchange(topics_, {});
  publications_ = nullptr;
  lock.unlock();
  for (const auto& [key, service] : services) service.view->close(runtime_.shutdown_error());
  for (const auto& [key, topic] : topics) topic.view->close(runtime_.shutdown_error());
}

// A group that has not been posted to for a minute or two is followed no more, nor one that is idle at the limit.
std::vector<std::shared_ptr<GroupView>> Groups::make_room() {
  std::vector<std::shared_ptr<GroupView>> dropped;
  const auto full = [this] { return services_.size() + topics_.size() >= most_registrations; };
  const auto sweep = [&](auto& table) {
    for (auto each = table.begin(); each != table.end();) {
      const bool idle = !std::exchange(each->second.used, false) && each->second.view.use_count() == 1 &&
                        !each->second.view->must_be_followed();
      if (idle) dropped.push_back(std::move(each->second.view));
      each = idle ? table.erase(each) : std::next(each);
    }
  };
  const TimePoint now = runtime_.now();
  for (int round = 0; round < 2 && (full() || now >= next_sweep_); ++round) {
    next_sweep_ = now + std::chrono::minutes(1);
    sweep(services_);
    sweep(topics_);
  }
  if (full() && dropped.empty())
    throw Error(ErrorCode::overloaded,
                concat("an env posts to at most ", most_registrations, " services and topics at once"));
  return dropped;
}

void Groups::start(const std::shared_ptr<GroupView>& view, bool closed) const {
  closed ? view->close(runtime_.shutdown_error()) : view->follow();
}

}  // namespace askbus::detail
