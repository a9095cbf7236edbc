#include "groups/entities/entity_mount.hpp"

#include "actor/actor_cell.hpp"
#include "ask/mail.hpp"

namespace askbus::detail {

/// The way in for this env's own callers.
class EntityMount::Door final : public Recipient {
 public:
  Door(std::shared_ptr<const EntityMount> mount, const wire::Route& route)
      : Recipient(mount->runtime_, std::string(route.target), route.target_uid), mount_(std::move(mount)) {}

  [[nodiscard]] const EnvId& env() const override { return runtime().id(); }

  double deliver(const Payload& message, const SendContext& context) override {
    if (!context.pending) {
      runtime().dead_letters().refuse(*this, message, nullptr, {ErrorCode::not_found, "it is not an endpoint"});
      return 0;
    }
    std::unique_ptr<Mail> mail = make_local_mail(message, context, runtime().options().inbox_limit);
    if (context.sender != nullptr) mail->context.sender = context.sender->shared_from_this();
    mount_->pass_on({.target = path(), .target_uid = uid()}, std::move(mail));
    return 0;
  }

 private:
  const std::shared_ptr<const EntityMount> mount_;
};

void EntityMount::add(std::string_view service, std::shared_ptr<EntityHost> host) {
  const std::scoped_lock lock(mutex_);
  if (runtime_->shutting_down()) throw runtime_->shutdown_error();
  if (!hosts_.emplace(service, std::move(host)).second)
    throw Error(ErrorCode::name_taken, concat("this env hosts ", quote(service), " already"));
}

void EntityMount::remove(std::string_view service) {
  std::shared_ptr<EntityHost> removed;  // Outlives the lock.
  const std::scoped_lock lock(mutex_);
  if (const auto found = hosts_.find(service); found != hosts_.end())
    removed = std::move(hosts_.extract(found).mapped());
}

void EntityMount::leave_all(const Gate::Holder& gate) {
  for (const auto& host : all()) host->leave(gate);
}

std::vector<Inspection::Entities> EntityMount::describe() const {
  std::vector<Inspection::Entities> described;
  std::ranges::transform(all(), std::back_inserter(described), &EntityHost::describe);
  return described;
}

std::shared_ptr<EntityHost> EntityMount::host_of(std::string_view service) const {
  const std::scoped_lock lock(mutex_);
  const auto found = hosts_.find(service);
  return found != hosts_.end() ? found->second : nullptr;
}

std::optional<Error> EntityMount::deliver(MailSource& source) {
  if (!source.is_ask) return Error(ErrorCode::not_found, "an entity is reached through its service, with its key");
  pass_on(source.route, source.make_mail());
  return std::nullopt;
}

std::shared_ptr<Recipient> EntityMount::find(const wire::Route& route) const {
  return std::make_shared<Door>(shared_from_this(), route);
}

void EntityMount::pass_on(const wire::Route& route, std::unique_ptr<Mail> run) const {
  const entities::Route to = entities::Route::of(route);
  const std::shared_ptr<EntityHost> host = host_of(to.service);
  const std::optional<Error> refusal = host ? host->take(to, run) : entities::not_served_here();
  if (refusal) refuse(to, *run, *refusal);
}

void EntityMount::refuse(const entities::Route& route, Mail& run, const Error& why) const {
  for_each_in(run, [&] {
    if (!run.local) return run.context.reply_to->turn_away(why, run.front());
    const Door door(shared_from_this(), {.target = entities::Route::path_of(route.service, route.key)});
    runtime_->dead_letters().refuse(door, run.front(), run.context.reply_to.get(), why);
  });
}

std::vector<std::shared_ptr<EntityHost>> EntityMount::all() const {
  const std::scoped_lock lock(mutex_);
  const auto hosts = std::views::values(hosts_);
  return {hosts.begin(), hosts.end()};
}

}  // namespace askbus::detail
