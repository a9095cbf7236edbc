#pragma once

#include "groups/service.hpp"

namespace askbus::detail {

/// `cluster://CLUSTER/SERVICE`, with or without a key: posts to one member, through a ServiceCall.
class ServiceRecipient final : public Recipient, public std::enable_shared_from_this<ServiceRecipient> {
 public:
  ServiceRecipient(std::shared_ptr<Runtime> runtime, std::shared_ptr<Service> service, std::optional<std::string> key)
      : Recipient(std::move(runtime), "/" + service->request().name, 0),
        service_(std::move(service)),
        key_text_(std::move(key)) {
    failures_ = &service_->failures;
  }

  /// The members that it may post to.
  [[nodiscard]] Future<Refs> members(Service::Question question, Duration limit);

  [[nodiscard]] Service& service() const { return *service_; }
  [[nodiscard]] std::optional<std::uint64_t> key() const { return key_; }

  /// Once the service has turned out to be one of entities. Returns the overdraft.
  double post_to_entity(EncodedMessage message, const std::shared_ptr<Pending>& ask,
                        std::shared_ptr<Service::Epoch> epoch) {
    return service_->entity_router()->post({shared_from_this(), key_text_, hash_}, std::move(message), ask,
                                           std::move(epoch));
  }

  [[nodiscard]] const EnvId& env() const override { return runtime().id(); }
  [[nodiscard]] std::string uri() const override;
  double deliver(const Payload& message, const SendContext& context) override;

  [[nodiscard]] bool has_room() const override;
  [[nodiscard]] Pressure pressure() const override;
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override;
  [[nodiscard]] std::string trouble() const override;

 private:
  /// Whether it is the stash that senders must give way to, and not the members.
  [[nodiscard]] bool waits_for_list() const {
    return !service_->stash().has_room() || !service_->can_choose({.key = key_});
  }

  [[nodiscard]] EntityRouter* router() const {
    return service_->stash().has_room() ? service_->entity_router() : nullptr;
  }
  [[nodiscard]] PoolQueue* full_queue() const {
    PoolQueue* const queue = service_->pool_queue();
    return queue != nullptr && !queue->has_room() ? queue : nullptr;
  }

  const std::shared_ptr<Service> service_;
  const std::optional<std::string> key_text_;
  const std::uint64_t hash_ = stable_hash(key_text_ ? std::string_view(*key_text_) : std::string_view());
  const std::optional<std::uint64_t> key_ = key_text_ ? std::optional(hash_) : std::nullopt;
};

}  // namespace askbus::detail
