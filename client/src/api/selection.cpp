#include <askbus/selection.hpp>

#include "api/ref_provider.hpp"
#include "groups/service_recipient.hpp"

namespace askbus {
namespace {

std::shared_ptr<detail::Recipient> absent(const detail::RefProvider& provider, const Uri& uri, const Error& why) {
  return std::make_shared<detail::AbsentRecipient>(provider.runtime, provider.runtime->id(), uri.path, 0, why);
}

std::shared_ptr<detail::Recipient> only_match(const detail::RefProvider& provider, const Uri& uri) {
  const detail::Recipients matches = provider.mounts->at(uri.path).match(uri.path);
  if (matches.size() == 1) return matches.front();
  return absent(provider, uri, matches.empty() ? detail::no_match() : detail::several_matches(matches.size()));
}

/// Looks afresh for each attempt at an ask.
class LocalMatch final : public detail::Recipient {
 public:
  LocalMatch(std::shared_ptr<detail::RefProvider> provider, Uri uri)
      : Recipient(provider->runtime, uri.path, 0), provider_(std::move(provider)), uri_(std::move(uri)) {}

  [[nodiscard]] const EnvId& env() const override { return runtime().id(); }
  double deliver(const detail::Payload& message, const detail::SendContext& context) override {
    return match()->deliver(message, context);
  }
  [[nodiscard]] bool has_room() const override { return match()->has_room(); }
  [[nodiscard]] detail::Pressure pressure() const override { return match()->pressure(); }
  void tell_when_room(const std::shared_ptr<detail::Pending>& waiter) override { match()->tell_when_room(waiter); }

 private:
  [[nodiscard]] std::shared_ptr<Recipient> match() const { return only_match(*provider_, uri_); }

  const std::shared_ptr<detail::RefProvider> provider_;
  const Uri uri_;
};

}  // namespace

Selection::Selection(std::shared_ptr<detail::RefProvider> provider, Uri uri)
    : provider_(std::move(provider)), uri_(std::move(uri)), is_local_(provider_->is_local(uri_)) {
  if (!is_local_) target_.recipient = provider_->select(uri_);
}

Future<std::vector<RpcEndpointRef>> Selection::identify() const {
  const std::optional<Duration> timeout = target_.timeout;
  if (uri_.cluster.empty()) return provider_->identify(uri_, timeout);
  return static_cast<detail::ServiceRecipient&>(*target_.recipient)
      .members({}, timeout.value_or(provider_->runtime->options().ask_timeout));
}

Future<std::vector<RpcEndpointRef>> Selection::next_change(std::vector<RpcEndpointRef> known) const {
  check_is_service("next_change");
  return static_cast<detail::ServiceRecipient&>(*target_.recipient)
      .members({.unlike = std::move(known)}, target_.timeout.value_or(forever));
}

Selection Selection::with_key(std::string_view key) const {
  check_is_service("with_key");
  Selection selection = *this;
  selection.target_.recipient = provider_->select(uri_, std::string(key));
  selection.key_ = key;
  return selection;
}

void Selection::check_is_service(std::string_view method) const {
  if (!uri_.cluster.empty()) return;
  throw Error(ErrorCode::invalid_argument, concat(method, " is for cluster://CLUSTER/SERVICE, not ", quote(uri())));
}

std::vector<detail::Target> Selection::targets() const {
  if (!is_local_) return {target_};
  detail::Recipients matches = provider_->mounts->at(uri_.path).match(uri_.path);
  if (matches.empty()) matches.push_back(absent(*provider_, uri_, detail::no_match()));
  std::vector<detail::Target> all(matches.size(), target_);
  for (std::size_t index = 0; index < all.size(); ++index) all[index].recipient = std::move(matches[index]);
  return all;
}

detail::Target Selection::only() const {
  detail::Target target = target_;
  target.recipient = target_.retry ? std::make_shared<LocalMatch>(provider_, uri_) : only_match(*provider_, uri_);
  return target;
}

Selection::Encoded Selection::encode() const {
  const EnvId& self = provider_->runtime->id();
  return {is_local_ ? Uri{self.name, self.address, uri_.path}.to_string() : uri(), key_};
}

Selection Selection::decode(detail::Runtime& runtime, const Encoded& encoded) {
  std::shared_ptr<detail::RefProvider> provider = runtime.provider();
  if (!provider) throw runtime.shutdown_error();
  const Selection selection(std::move(provider), Uri::parse(encoded.first));
  return encoded.second ? selection.with_key(*encoded.second) : selection;
}

}  // namespace askbus
