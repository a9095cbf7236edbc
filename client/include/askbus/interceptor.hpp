#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

#include <any>

namespace askbus {

/// A send, an ask or a publication, as an Interceptor sees it on its way out.
class Outgoing {
 public:
  virtual ~Outgoing() = default;

  [[nodiscard]] virtual std::string_view type() const = 0;
  [[nodiscard]] virtual std::string target() const = 0;  ///< Its URI.
  [[nodiscard]] virtual bool is_ask() const = 0;
  [[nodiscard]] virtual std::string_view header(std::string_view name) const = 0;

  /// Only in on_post(). Throws invalid_argument.
  virtual void set_header(std::string_view name, std::string_view value) = 0;

  /// This interceptor's own, for this message.
  virtual std::any& state() = 0;
};

/// A message, as an Interceptor sees it in the env that handles it.
class Incoming {
 public:
  virtual ~Incoming() = default;

  [[nodiscard]] virtual std::string_view type() const = 0;
  [[nodiscard]] virtual std::string_view endpoint() const = 0;  ///< Its path.
  [[nodiscard]] virtual bool is_ask() const = 0;
  [[nodiscard]] virtual bool is_remote() const = 0;  ///< It has come from another env.

  /// As those of RpcEndpoint.
  [[nodiscard]] virtual std::string_view header(std::string_view name) const = 0;
  [[nodiscard]] virtual std::string_view principal() const = 0;
  [[nodiscard]] virtual std::string_view topic() const = 0;
  [[nodiscard]] virtual RpcEndpointRef sender() const = 0;

  /// This interceptor's own, for this message.
  virtual std::any& state() = 0;
};

/// Sees every message of an env's users: see EnvOptions::interceptors. Many threads call it at once, but never two for
/// one message. What a method throws is logged, except where it says otherwise.
class Interceptor {
 public:
  virtual ~Interceptor() = default;

  /// On the thread that posts. If it throws, the message is not posted, and fails with that Error.
  virtual void on_post(Outgoing& /*message*/) {}

  /// On the pool, once an ask has ended. `failure` is null for a reply.
  virtual void on_answer(Outgoing& /*ask*/, const Error* /*failure*/) {}

  /// In the endpoint's turn. If it throws, no handler runs, and the message fails with that Error.
  virtual void on_message(Incoming& /*message*/) {}

  /// Around the handler, and around each resumption of one that is a coroutine. They leave in reverse order.
  virtual void enter(Incoming& /*message*/) {}
  virtual void leave(Incoming& /*message*/) {}

  /// Once for each on_message(), when the handler has ended, and so have its Responder and its stream.
  virtual void on_handled(Incoming& /*message*/, const Error* /*failure*/) {}
};

}  // namespace askbus
