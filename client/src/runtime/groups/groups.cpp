#include "runtime/groups/groups.hpp"

#include "runtime/groups/service.hpp"
#include "runtime/groups/topic.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

std::shared_ptr<Service> Groups::service(std::string_view cluster, std::string_view name) {
  const std::string key = concat(name, "/", cluster);
  std::vector<std::shared_ptr<Roster>> dropped;
  std::unique_lock lock(mutex_);
  if (const auto known = services_.find(key); known != services_.end()) {
    known->second.used = true;
    return std::static_pointer_cast<Service>(known->second.roster);
  }
  dropped = make_room();
  const Listing::Request request{next_id(), GroupKind::service, std::string(name), std::string(cluster)};
  const auto runtime = runtime_.shared_from_this();
  auto service = std::make_shared<Service>(runtime, request, std::make_shared<WaitingRoom>(runtime));
  const bool closed = closed_;
  if (!closed) services_[key] = {service};
  lock.unlock();

  memberships_.introduce(*service);
  start(service, closed);
  return service;
}

std::shared_ptr<Topic> Groups::topic(std::string_view name) {
  std::vector<std::shared_ptr<Roster>> dropped;
  std::unique_lock lock(mutex_);
  if (const auto known = topics_.find(name); known != topics_.end()) {
    known->second.used = true;
    return std::static_pointer_cast<Topic>(known->second.roster);
  }
  wire::check_group_name(GroupKind::topic, name, false);
  dropped = make_room();
  const auto runtime = runtime_.shared_from_this();
  const auto room = publications_ ? publications_ : std::make_shared<WaitingRoom>(runtime);
  auto topic = std::make_shared<Topic>(runtime, Listing::Request{next_id(), GroupKind::topic, std::string(name)}, room);
  const bool closed = closed_;
  if (!closed) {
    publications_ = room;
    topics_[std::string(name)] = {topic};
  }
  lock.unlock();

  start(topic, closed);
  return topic;
}

std::vector<std::shared_ptr<Service>> Groups::services_named(std::string_view name) {
  const std::string prefix = concat(name, "/");
  std::vector<std::shared_ptr<Service>> found;
  const std::scoped_lock lock(mutex_);
  for (auto each = services_.lower_bound(prefix); each != services_.end() && each->first.starts_with(prefix); ++each) {
    found.push_back(std::static_pointer_cast<Service>(each->second.roster));
  }
  return found;
}

void Groups::count_lost(const EnvId& env, std::string_view path) {
  if (!path.starts_with(topics_path)) return;
  std::unique_lock lock(mutex_);
  const auto found = topics_.find(path.substr(topics_path.size()));
  if (found == topics_.end()) return;
  const auto topic = std::static_pointer_cast<Topic>(found->second.roster);
  lock.unlock();
  topic->count_lost(env);
}

void Groups::keep_until_posted(const std::shared_ptr<void>& token) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<WaitingRoom> publications = publications_;
  std::vector<std::shared_ptr<Roster>> services;
  for (const auto& [key, service] : services_) {
    if (!service.roster->room().empty()) services.push_back(service.roster);
  }
  lock.unlock();
  if (publications) publications->keep_until_released(token);
  for (const auto& service : services) service->room().keep_until_released(token);
}

void Groups::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto services = std::exchange(services_, {});
  const auto topics = std::exchange(topics_, {});
  publications_ = nullptr;
  lock.unlock();
  for (const auto& [key, service] : services) service.roster->close(runtime_.shutdown_error());
  for (const auto& [key, topic] : topics) topic.roster->close(runtime_.shutdown_error());
}

// A group that has not been posted to for a minute or two is followed no more, nor one that is idle at the limit.
std::vector<std::shared_ptr<Roster>> Groups::make_room() {
  std::vector<std::shared_ptr<Roster>> dropped;
  const auto full = [this] { return services_.size() + topics_.size() >= max_each; };
  const auto sweep = [&](auto& table) {
    for (auto each = table.begin(); each != table.end();) {
      const bool idle = !std::exchange(each->second.used, false) && each->second.roster.use_count() == 1;
      if (idle) dropped.push_back(std::move(each->second.roster));
      each = idle ? table.erase(each) : std::next(each);
    }
  };
  const TimePoint now = runtime_.now();
  for (int round = 0; round < 2 && (full() || now >= next_sweep_); ++round) {
    next_sweep_ = now + std::chrono::minutes(1);
    sweep(services_);
    sweep(topics_);
  }
  if (full())
    throw Error(ErrorCode::overloaded, concat("an env posts to at most ", max_each, " services and topics at once"));
  return dropped;
}

void Groups::start(const std::shared_ptr<Roster>& roster, bool closed) const {
  closed ? roster->close(runtime_.shutdown_error()) : roster->follow();
}

}  // namespace askbus::detail
