#include "endpoint.hpp"

#include <askbus/rpc_env.hpp>
#include <askbus/stream.hpp>

#include "api/wiring.hpp"
#include "errors.hpp"
#include "streams.hpp"
#include "target.hpp"

namespace askbus::python {
namespace {

class PythonFactory final : public detail::Factory {
 public:
  PythonFactory(Recipe recipe, KeptObject on_end, std::shared_ptr<LoopExecutor> executor)
      : recipe_(std::move(recipe)), on_end_(std::move(on_end)), executor_(std::move(executor)) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~PythonFactory() override {
    detail::run_on(*executor_, [on_end = on_end_] { call(on_end.get()); });
  }
  PythonFactory(const PythonFactory&) = delete;
  PythonFactory& operator=(const PythonFactory&) = delete;

  [[nodiscard]] const detail::EndpointClass& endpoint_class() const override { return recipe_.python_class.compiled(); }
  [[nodiscard]] bool can_rebuild() const override { return true; }
  std::unique_ptr<RpcEndpoint> build() override { return std::make_unique<PythonEndpoint>(recipe_); }

 private:
  Recipe recipe_;
  KeptObject on_end_;
  std::shared_ptr<LoopExecutor> executor_;
};

Task<> finish(Invocation invocation) {
  if (!invocation.has_returned()) co_await invocation.finish();
}

py::tuple parts_of(const EnvId& env) { return py::make_tuple(env.name, env.incarnation, env.address); }

/// A stream that a handler passes on keeps the handler's place in a work pool.
void keep_origin(const detail::Payload& reply) {
  const detail::MessageContext* const message = detail::current_turn().message;
  if (reply.streams == nullptr || message == nullptr || !message->origin) return;
  for (const auto& stream : *reply.streams) stream->pipe->keep_until_end(message->origin);
}

}  // namespace

/// A coroutine that the library counts as a stream's producer. A Python task writes the items.
struct PythonEndpoint::Production {
  struct promise_type : detail::Producer {
    Production get_return_object() { return {start(std::coroutine_handle<promise_type>::from_promise(*this))}; }
  };

  std::shared_ptr<detail::StreamHandle> handle;
};

PythonEndpoint& EndpointHandle::get() const {
  if (endpoint == nullptr) throw detail::has_stopped("this object of it is no longer in use");
  endpoint->cell().runtime().refuse_if_inherited();
  return *endpoint;
}

py::object spawn(detail::Cell& parent, EndpointOptions options, const PythonClass& python_class, py::handle build,
                 EventLoop& loop, py::handle on_end, Style ref_style) {
  const Recipe recipe{python_class, loop.keep(build), loop.keep(checked(PyContext_CopyCurrent()))};
  auto factory = std::make_unique<PythonFactory>(recipe, loop.keep(on_end), loop.executor());
  detail::Dispatcher& dispatcher = *parent.host.env.wiring().dispatcher;
  if (parent.is_guardian() && parent.runtime().shutting_down()) throw parent.runtime().shutdown_error();
  return wrap(RpcEndpointRef(dispatcher.spawn(parent, std::move(options), std::move(factory), loop.executor())),
              ref_style);
}

PythonEndpoint::PythonEndpoint(const Recipe& recipe)
    : recipe_(recipe), cell_(static_cast<detail::ActorCell&>(*detail::current_turn().sender)) {
  handle_->endpoint = this;
  try {
    object_ = py::tuple(invoke("__init__", recipe_.build.get(), {py::cast(handle_)}).result())[0];
  } catch (...) {
    handle_->endpoint = nullptr;
    throw;
  }
}

template <class Use>
auto PythonEndpoint::with_reply(py::handle value, const Schema& schema, const Use& use) {
  const StartStream start = [this](py::handle source, const Schema& items) {
    return produce(py::reinterpret_borrow<py::object>(source), &items).handle;
  };
  std::optional<Body> body;
  try {
    body.emplace(value, schema, &start);
  } catch (const Error& why) {
    const Error error = why.reworded(concat("its reply could not be sent: ", why.what()), true);
    cell_.runtime().log().error(cell_.path(), ": ", error.what());
    throw detail::AskFailed(error);
  } catch (const py::error_already_set& thrown) {
    EventLoop::running().pass_on_if_fatal(thrown);
    throw_as_handler(value_of(thrown), cell_.path());
  }
  const detail::Payload reply = body->payload(type_of_reply(schema));
  keep_origin(reply);
  return use(reply);
}

void PythonEndpoint::deliver(RpcEndpoint& base, detail::Delivery& delivery) {
  auto& self = static_cast<PythonEndpoint&>(base);
  const PythonClass::Method& method = self.recipe_.python_class.method_for(delivery.payload.name);
  py::object message;
  try {
    message = decode(delivery.payload, *method.message, delivery.runtime, self.style());
  } catch (const py::error_already_set& thrown) {
    EventLoop::running().pass_on_if_fatal(thrown);
    throw Error(ErrorCode::bad_message, thrown.what());
  }
  delivery.opened = true;
  const Schema* const reply = delivery.context.reply_to ? method.reply : nullptr;
  Invocation invocation = self.invoke(delivery.payload.name, method.function, {self.object_, message});
  if (!invocation.has_returned()) {
    delivery.coroutine = self.reply_later(std::move(invocation), reply).release();
    delivery.finish = &detail::reply_with_returned<RawMessage, true>;
  } else if (reply != nullptr) {
    self.with_reply(invocation.result(), *reply,
                    [&](const detail::Payload& value) { delivery.handling.exit.returned(value); });
  }
}

Task<RawMessage> PythonEndpoint::reply_later(Invocation invocation, const Schema* schema) {
  co_await invocation.finish();
  if (schema == nullptr) co_return RawMessage();
  co_return with_reply(invocation.result(), *schema, detail::to_raw);
}

PythonEndpoint::Production PythonEndpoint::produce(py::object source, const Schema* items) {
  auto pipe = std::static_pointer_cast<detail::StreamPipe>(detail::current_turn().message->reply_to);
  const py::object sink = make_sink(std::move(pipe), *items);
  Invocation invocation = invoke("a stream", package().pump, {source, sink});
  if (!invocation.has_returned()) co_await invocation.finish();
}

Invocation PythonEndpoint::invoke_hook(const char* name, const py::tuple& parts) const {
  const detail::Scoped no_message(detail::current_turn().message, nullptr);
  return invoke(name, object_.attr("_run_hook"), {py::str(name), parts});
}

Task<> PythonEndpoint::run_hook(const char* name, py::tuple parts) { return finish(invoke_hook(name, parts)); }

void PythonEndpoint::on_stop() { std::ignore = invoke_hook("on_stop", py::tuple()); }

void PythonEndpoint::on_error(const std::exception& cause) {
  std::ignore = invoke_hook("on_error", py::make_tuple(to_python(cause)));
}

Task<> PythonEndpoint::on_terminated(const Terminated& watched) {
  return run_hook("on_terminated",
                  py::make_tuple(wrap(watched.ref, style()), to_string(watched.reason), to_str(watched.text)));
}

Task<> PythonEndpoint::on_connected(const EnvId& peer) { return run_hook("on_connected", parts_of(peer)); }
Task<> PythonEndpoint::on_disconnected(const EnvId& peer) { return run_hook("on_disconnected", parts_of(peer)); }

Task<> PythonEndpoint::on_network_error(const Error& error) {
  return run_hook("on_network_error", py::make_tuple(to_python(error)));
}

void PythonEndpoint::run_timer(py::handle function) {
  Invocation invocation = invoke("a timer", function, {});
  if (invocation.has_returned()) return;
  cell_.life.extras().coroutines.launch({.kind = detail::CoroutineCall::Kind::hook,
                                         .name = "a timer",
                                         .handling = {.exit = {cell_, nullptr}},
                                         .coroutine = finish(std::move(invocation)).release()});
}

}  // namespace askbus::python
