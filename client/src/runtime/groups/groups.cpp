#include "runtime/groups/groups.hpp"

#include "runtime/groups/service.hpp"
#include "runtime/groups/topic.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

std::shared_ptr<Service> Groups::service(std::string_view cluster, std::string_view name) {
  const std::string key = concat(name, "/", cluster);
  std::vector<std::shared_ptr<Follower>> dropped;
  std::unique_lock lock(mutex_);
  if (const auto known = services_.find(key); known != services_.end()) {
    known->second.used = true;
    return std::static_pointer_cast<Service>(known->second.follower);
  }
  dropped = make_room();
  const Listing::Request request{next_id(), GroupKind::service, std::string(name), std::string(cluster)};
  const auto runtime = runtime_.shared_from_this();
  auto service = std::make_shared<Service>(runtime, request, std::make_shared<WaitingRoom>(runtime));
  const bool closed = closed_;
  if (!closed) services_[key] = {service};
  lock.unlock();

  for (const auto& idle : dropped) idle->unfollow();
  memberships_.introduce(*service);
  start(service, closed);
  return service;
}

std::shared_ptr<Topic> Groups::topic(std::string_view name) {
  std::vector<std::shared_ptr<Follower>> dropped;
  std::unique_lock lock(mutex_);
  if (const auto known = topics_.find(name); known != topics_.end()) {
    known->second.used = true;
    return std::static_pointer_cast<Topic>(known->second.follower);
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

  for (const auto& idle : dropped) idle->unfollow();
  start(topic, closed);
  publisher_.renew_lease();
  return topic;
}

std::vector<std::shared_ptr<Service>> Groups::services_named(std::string_view name) {
  const std::string prefix = concat(name, "/");
  std::vector<std::shared_ptr<Service>> found;
  const std::scoped_lock lock(mutex_);
  for (auto each = services_.lower_bound(prefix); each != services_.end() && each->first.starts_with(prefix); ++each) {
    found.push_back(std::static_pointer_cast<Service>(each->second.follower));
  }
  return found;
}

void Groups::keep_until_posted(const std::shared_ptr<void>& token) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<WaitingRoom> publications = publications_;
  std::vector<std::shared_ptr<Service>> services;
  services.reserve(services_.size());
  for (const auto& [key, service] : services_) services.push_back(std::static_pointer_cast<Service>(service.follower));
  lock.unlock();
  if (publications) {
    publications->keep_until_released({nullptr, [runtime = runtime_.shared_from_this(), token](void*) {
                                         runtime->groups().publisher().keep_until_delivered(token);
                                       }});
  }
  for (const auto& service : services) {
    service->room().keep_until_released(token);
    service->keep_until_sent(token);
  }
}

std::vector<Gap> Groups::abandon_publications() {
  std::vector<Gap> gaps = publisher_.close(runtime_.shutdown_error());
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, topic] : topics_) {
    if (static_cast<const Topic&>(*topic.follower).has_unlisted_mail()) gaps.push_back({.env = {}, .topic = name});
  }
  return gaps;
}

void Groups::close() {
  publisher_.close(runtime_.shutdown_error());
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto services = std::exchange(services_, {});
  const auto topics = std::exchange(topics_, {});
  publications_ = nullptr;
  lock.unlock();
  for (const auto& [key, service] : services) service.follower->close(runtime_.shutdown_error());
  for (const auto& [key, topic] : topics) topic.follower->close(runtime_.shutdown_error());
}

// A group that has not been posted to for a minute or two is followed no more, nor one that is idle at the limit.
std::vector<std::shared_ptr<Follower>> Groups::make_room() {
  std::vector<std::shared_ptr<Follower>> dropped;
  const auto full = [this] { return services_.size() + topics_.size() >= max_each; };
  const auto sweep = [&](auto& table) {
    for (auto each = table.begin(); each != table.end();) {
      const bool idle = !std::exchange(each->second.used, false) && each->second.follower.use_count() == 1;
      if (idle) dropped.push_back(std::move(each->second.follower));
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
    throw Error(ErrorCode::overloaded, concat("an env posts to at most ", max_each, " services and topics at once"));
  return dropped;
}

void Groups::start(const std::shared_ptr<Follower>& follower, bool closed) const {
  closed ? follower->close(runtime_.shutdown_error()) : follower->follow();
}

}  // namespace askbus::detail
