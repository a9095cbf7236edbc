#pragma once

#include "remote/line.hpp"

namespace askbus::remote {

/// The encoded form of a payload, on the stack if it is small. Throws bad_message or too_large.
class Body {
 public:
  Body(const detail::Payload& payload, std::size_t limit);
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  [[nodiscard]] std::string_view view() const { return view_; }

 private:
  std::array<char, 1024> storage_;
  wire::Buffer buffer_;
  std::string_view view_;
};

/// The envelope for a message that `runtime` posts along `route`, without its body.
wire::Envelope address(const detail::Runtime& runtime, const wire::Route& route, const detail::Payload& message,
                       const detail::Postmark& postmark);

/// An endpoint of another env, or with a uid of 0 whatever is at a path there.
class RemoteRecipient final : public detail::Recipient {
 public:
  RemoteRecipient(std::shared_ptr<detail::Runtime> runtime, Destination destination, EnvId env, std::string path,
                  std::uint64_t uid);

  [[nodiscard]] const EnvId& env() const override { return env_; }
  double deliver(const detail::Payload& message, const detail::Postmark& postmark) override;
  void signal(detail::Signal signal, const std::shared_ptr<Pending>& watcher) override;

  [[nodiscard]] bool has_room() const override { return line_.has_room(destination_, path()); }
  [[nodiscard]] detail::Pressure pressure() const override { return line_.pressure(destination_, path()); }
  void tell_when_room(const std::shared_ptr<Pending>& waiter) override {
    line_.tell_when_room(destination_, path(), waiter);
  }
  [[nodiscard]] std::string trouble() const override { return line_.trouble(destination_); }

 private:
  Destination destination_;
  Line& line_;
  EnvId env_;
};

}  // namespace askbus::remote
