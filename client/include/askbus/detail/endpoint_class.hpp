// An endpoint's class as compiled code sees it: tables of its handlers and hooks, and a way to build one.
#pragma once

#include <askbus/detail/signature.hpp>
#include <askbus/events.hpp>
#include <askbus/responder.hpp>
#include <askbus/task.hpp>

namespace askbus {
class RpcEndpoint;
}

namespace askbus::detail {

class ActorCell;

/// One message on its way into a handler, and what the handler leaves behind.
struct Delivery {
  using Finish = void (*)(PromiseBase&, const HandlerExit&);

  /// Hands the ask over to a Responder.
  std::shared_ptr<DeferredReply> defer(const Type& reply_type);

  const Payload& payload;
  const MessageContext& context;
  Handling handling;
  Runtime* runtime;

  bool opened = false;  ///< The body fitted its type. What is thrown after this is the handler's doing.

  Coroutine coroutine = {};
  Finish finish = nullptr;  ///< Replies with what the coroutine returned.
};

struct Handler {
  using Function = void (*)(RpcEndpoint&, Delivery&);

  const Type* type = nullptr;  ///< Null for RawMessage.
  Function receive = nullptr;
  Function receive_and_reply = nullptr;
  Signature signature;
};

struct EndpointClass {
  /// Returns the coroutine, if the hook is one.
  template <class... Arguments>
  using Hook = Coroutine (*)(RpcEndpoint&, const Arguments&...);

  std::string_view name;
  std::span<const Handler> handlers;
  Hook<> on_start;
  Hook<> on_stop;
  Hook<std::exception> on_error;
  Hook<std::exception, std::string_view> pre_restart;
  Hook<std::exception> post_restart;
  Hook<Terminated> on_terminated;
  Hook<EnvId> on_connected;
  Hook<EnvId> on_disconnected;
  Hook<Error> on_network_error;
  bool hears_network;
};

/// Holds an endpoint's constructor arguments.
class Factory {
 public:
  virtual ~Factory() = default;
  [[nodiscard]] virtual const EndpointClass& endpoint_class() const = 0;
  virtual std::unique_ptr<RpcEndpoint> build() = 0;

  /// False if the arguments cannot be copied, so that the first object has used them up.
  [[nodiscard]] virtual bool can_rebuild() const = 0;
};

template <class E, class... Arguments>
std::unique_ptr<Factory> make_factory(Arguments&&... arguments);

}  // namespace askbus::detail
