#pragma once

#include "remote/outbound/resolve_queue.hpp"

namespace askbus::detail {

/// The envelope for a message that `runtime` posts along `route`, without its body.
wire::Envelope address(const Runtime& runtime, const wire::Route& route, const Payload& message,
                       const SendContext& context);

/// An endpoint of another env, or with a uid of 0 whatever is at a path there.
class RemoteRecipient final : public Recipient {
 public:
  RemoteRecipient(std::shared_ptr<Runtime> runtime, Destination destination, EnvId env, std::string path,
                  std::uint64_t uid);

  [[nodiscard]] const EnvId& env() const override { return env_; }
  double deliver(const Payload& message, const SendContext& context) override {
    return post({.target = path(), .target_uid = uid()}, message, context);
  }
  std::optional<double> deliver_beside(const wire::Route& route, const Payload& message,
                                       const SendContext& context) override {
    return post(route, message, context);
  }
  void signal(Signal signal, const std::shared_ptr<Pending>& watcher) override;

  [[nodiscard]] bool has_room() const override { return queue_.has_room(destination_, path()); }
  [[nodiscard]] Pressure pressure() const override { return queue_.pressure(destination_, path()); }
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override {
    queue_.tell_when_room(destination_, path(), waiter);
  }
  [[nodiscard]] std::string trouble() const override { return queue_.trouble(destination_); }

 private:
  double post(const wire::Route& route, const Payload& message, const SendContext& context);

  Destination destination_;
  ResolveQueue& queue_;
  EnvId env_;
};

}  // namespace askbus::detail
