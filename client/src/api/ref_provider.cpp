#include "api/ref_provider.hpp"

#include "groups/service_recipient.hpp"

namespace askbus::detail {
namespace {

std::shared_ptr<Recipient> out_of_reach(Runtime& runtime, const EnvId& env, std::string path, std::uint64_t uid) {
  Error why =
      runtime.shutting_down() ? runtime.shutdown_error() : Error(ErrorCode::unreachable, "this env has no network");
  if (env == runtime.id()) why = has_stopped();
  return std::make_shared<AbsentRecipient>(runtime.shared_from_this(), env, std::move(path), uid, why);
}

}  // namespace

void RefProvider::serve_binds() {
  runtime->set_bind(
      [weak = weak_from_this(), &owner = *runtime](const EnvId& env, std::string path, std::uint64_t uid) {
        const auto self = weak.lock();
        return self ? self->bind(env, std::move(path), uid) : out_of_reach(owner, env, std::move(path), uid);
      },
      weak_from_this());
}

std::shared_ptr<Recipient> RefProvider::bind(const EnvId& env, std::string path, std::uint64_t uid) const {
  if (env.incarnation != runtime->id().incarnation || env.name != runtime->id().name)
    return transport_ ? transport_->bind(env, std::move(path), uid) : out_of_reach(*runtime, env, std::move(path), uid);
  if (auto found = mounts->at(path).find({.target = path, .target_uid = uid})) return found;
  return std::make_shared<AbsentRecipient>(runtime, runtime->id(), std::move(path), uid, has_stopped());
}

bool RefProvider::is_local(const Uri& uri) const {
  const EnvId& self = runtime->id();
  return uri.cluster.empty() && (uri.env.empty() || uri.env == self.name) &&
         (uri.address.empty() || uri.address == self.address);
}

std::shared_ptr<Recipient> RefProvider::select(const Uri& uri, std::optional<std::string> key) const {
  if (!uri.cluster.empty())
    return std::make_shared<ServiceRecipient>(runtime, groups->service(uri.cluster, uri.path.substr(1)),
                                              std::move(key));
  return transport_ ? transport_->select(uri)
                    : out_of_reach(*runtime, {.name = uri.env, .address = uri.address}, uri.path, 0);
}

Future<Refs> RefProvider::identify(const Uri& uri, std::optional<Duration> timeout) const {
  if (!uri.cluster.empty())
    return static_cast<ServiceRecipient&>(*select(uri))
        .members({.any_will_do = true}, timeout.value_or(runtime->options().ask_timeout));
  if (!is_local(uri))
    return identify_at(select({.env = uri.env, .address = uri.address, .path = std::string(lookup_path)}), uri.path,
                       timeout);
  const auto refs = make_promise<Refs>(about(*runtime, uri), {}, forever);
  runtime->ended() ? refs->fail(runtime->shutdown_error()) : fulfil(*refs, identify_here(*mounts, uri.path));
  return Future<Refs>(refs);
}

Future<RpcEndpointRef> RefProvider::look_up(const Uri& uri, std::optional<Duration> limit) {
  const auto identify = [self = shared_from_this(), uri](std::optional<Duration> timeout) {
    return self->identify(uri, timeout);
  };
  const Error if_none = uri.cluster.empty() ? no_match() : Error(ErrorCode::not_found, "the service has no member");
  return detail::look_up(*runtime, {uri, identify, if_none}, limit);
}

}  // namespace askbus::detail
