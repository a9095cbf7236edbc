#pragma once

#include "codec.hpp"
#include "endpoint_class.hpp"
#include "invocation.hpp"

namespace askbus::python {

class PythonEndpoint;

/// What a Python endpoint calls the library through. It outlasts its endpoint. Callers hold the GIL.
struct EndpointHandle {
  /// Throws `stopped` once that is gone.
  [[nodiscard]] PythonEndpoint& get() const;

  PythonEndpoint* endpoint = nullptr;
};

/// What is needed to make an endpoint, again and again.
struct Recipe {
  const PythonClass& python_class;
  KeptObject build;    ///< Takes an EndpointHandle, and gives the object.
  KeptObject context;  ///< Each call starts from a copy.
};

/// Makes an endpoint that runs on `loop`, and has that call `on_end` when the endpoint has ended. Gives its ref.
py::object spawn(detail::Cell& parent, EndpointOptions options, const PythonClass& python_class, py::handle build,
                 EventLoop& loop, py::handle on_end, Style ref_style);

/// Stands for a Python object among an env's endpoints. Its turns run on its event loop, with the GIL.
class PythonEndpoint final : public RpcEndpoint {
 public:
  explicit PythonEndpoint(const Recipe& recipe);
  ~PythonEndpoint() override { handle_->endpoint = nullptr; }
  PythonEndpoint(const PythonEndpoint&) = delete;
  PythonEndpoint& operator=(const PythonEndpoint&) = delete;

  static void deliver(RpcEndpoint& base, detail::Delivery& delivery);

  Task<> on_start() { return run_hook("on_start", py::tuple()); }
  void on_stop();
  void on_error(const std::exception& cause);
  Task<> on_terminated(const Terminated& watched);
  Task<> on_connected(const EnvId& peer);
  Task<> on_disconnected(const EnvId& peer);
  Task<> on_network_error(const Error& error);

  /// Calls what a timer was given.
  void run_timer(py::handle function);

  [[nodiscard]] detail::ActorCell& cell() const { return cell_; }
  [[nodiscard]] Style style() const { return recipe_.python_class.style; }

 private:
  [[nodiscard]] Invocation invoke(std::string_view doing, py::handle function,
                                  std::initializer_list<py::handle> arguments) const {
    return {recipe_.context.get(), doing, function, arguments};
  }
  /// Each has a function of the same name in the object's `_hooks`, which takes the parts of its argument.
  [[nodiscard]] Invocation invoke_hook(const char* name, const py::tuple& parts) const;
  Task<> run_hook(const char* name, py::tuple parts);
  Task<RawMessage> reply_later(Invocation invocation, const Schema* schema);
  template <class Use>
  auto with_reply(py::handle value, const Schema& schema, const Use& use);

  struct Production;
  Production produce(py::object source, const Schema* items);

  const Recipe& recipe_;
  detail::ActorCell& cell_;
  const std::shared_ptr<EndpointHandle> handle_ = std::make_shared<EndpointHandle>();
  py::object object_;
};

}  // namespace askbus::python
