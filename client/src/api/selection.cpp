#include <askbus/selection.hpp>

#include "api/ref_provider.hpp"
#include "ask/absent_recipient.hpp"
#include "groups/service_recipient.hpp"
#include "hash.hpp"

namespace askbus {
namespace {

std::shared_ptr<detail::Recipient> absent(const detail::RefProvider& provider, const Uri& uri, const Error& why) {
  return std::make_shared<detail::AbsentRecipient>(provider.runtime, provider.runtime->id(), uri.path, 0, why);
}

}  // namespace

Selection::Selection(std::shared_ptr<detail::RefProvider> provider, Uri uri)
    : provider_(std::move(provider)), uri_(std::move(uri)) {
  if (!provider_->is_local(uri_)) remote_ = RpcEndpointRef(provider_->select(uri_));
}

Future<std::vector<RpcEndpointRef>> Selection::identify() const {
  const std::optional<Duration> timeout = remote_.target_.timeout;
  if (uri_.cluster.empty()) return provider_->identify(uri_, timeout);
  return static_cast<detail::ServiceRecipient&>(*remote_.recipient())
      .members({}, timeout.value_or(provider_->runtime->options().ask_timeout));
}

Future<std::vector<RpcEndpointRef>> Selection::next_change(std::vector<RpcEndpointRef> known) const {
  check_is_service("next_change");
  return static_cast<detail::ServiceRecipient&>(*remote_.recipient())
      .members({.unlike = std::move(known)}, remote_.target_.timeout.value_or(forever));
}

Selection Selection::with_key(std::string_view key) const {
  check_is_service("with_key");
  Selection selection = *this;
  selection.remote_.target_.recipient = provider_->select(uri_, stable_hash(key));
  return selection;
}

void Selection::check_is_service(std::string_view method) const {
  if (!uri_.cluster.empty()) return;
  throw Error(ErrorCode::invalid_argument, concat(method, " is for cluster://CLUSTER/SERVICE, not ", quote(uri())));
}

Selection Selection::with_traceparent(std::string_view traceparent) const {
  Selection selection = *this;
  selection.remote_.target_.set_traceparent(traceparent);
  return selection;
}

std::vector<RpcEndpointRef> Selection::all() const {
  std::vector<RpcEndpointRef> refs;
  for (auto& cell : provider_->mounts->at(uri_.path).match(uri_.path)) refs.push_back(ref_to(std::move(cell)));
  if (refs.empty()) refs.push_back(ref_to(absent(*provider_, uri_, detail::no_match())));
  return refs;
}

RpcEndpointRef Selection::only() const {
  if (remote_) return remote_;
  std::vector<RpcEndpointRef> refs = all();
  if (refs.size() == 1) return std::move(refs.front());
  return ref_to(absent(*provider_, uri_, detail::several_matches(refs.size())));
}

RpcEndpointRef Selection::ref_to(std::shared_ptr<detail::Recipient> recipient) const {
  RpcEndpointRef ref = remote_;
  ref.target_.recipient = std::move(recipient);
  return ref;
}

}  // namespace askbus
