#pragma once

#include <askbus/detail/endpoint_class.hpp>
#include <askbus/options.hpp>
#include <askbus/timer.hpp>
#include <askbus/typed.hpp>

namespace askbus {

class RpcEnv;

/// The base of every endpoint. For each type in `Handles`, the class has one of these public handlers, or one of
/// each name:
///
///     void     receive(M);                   Task<>         receive(M);
///     M::Reply receive_and_reply(M);         Task<M::Reply> receive_and_reply(M);
///     void     receive_and_reply(M, Responder<M::Reply>);
///
/// Handlers, hooks and callbacks run one at a time, in the endpoint's turn. Call the methods below only from there,
/// or from the constructor.
class RpcEndpoint {
 public:
  using Handles = Messages<>;

  virtual ~RpcEndpoint() = default;
  RpcEndpoint(const RpcEndpoint&) = delete;
  RpcEndpoint& operator=(const RpcEndpoint&) = delete;

  // Hooks. To use one, declare it public, with the same parameters and no `override`. All but on_stop, on_error and
  // pre_restart may return Task<>.

  /// Runs to its end before any mail. If it throws, the endpoint stops.
  void on_start() {}

  /// Runs once, after the children have ended.
  void on_stop() {}

  /// A handler or callback has thrown, or a child has escalated or has failed to start.
  void on_error(const std::exception& /*cause*/) {}

  /// On the old object. This one stops the children and calls on_stop().
  void pre_restart(const std::exception& cause, std::string_view message_type);

  /// On the new object. This one calls on_start().
  void post_restart(const std::exception& cause);

  void on_terminated(const Terminated& /*watched*/) {}

  /// A session with another env has opened, or has ended.
  void on_connected(const EnvId& /*peer*/) {}
  void on_disconnected(const EnvId& /*peer*/) {}

  /// A link has broken or cannot be made. The env keeps trying.
  void on_network_error(const Error& /*error*/) {}

  [[nodiscard]] RpcEndpointRef self() const;
  [[nodiscard]] RpcEndpointRef parent() const;
  [[nodiscard]] std::vector<RpcEndpointRef> children() const;
  [[nodiscard]] RpcEnv& env() const;

  /// The endpoint that sent the current message. Empty if none did.
  [[nodiscard]] RpcEndpointRef sender() const;

  /// When the caller of the current ask gives up, or `never`.
  [[nodiscard]] TimePoint deadline() const;

  /// Whether the caller of the current ask has stopped waiting.
  [[nodiscard]] bool cancelled() const;

  /// A header of the current message, or nothing.
  [[nodiscard]] std::string_view header(std::string_view name) const;
  [[nodiscard]] std::string_view traceparent() const { return header("traceparent"); }

  /// The name of the key that the current message came under, which cannot be forged. Nothing for a message from
  /// this env, or without keys.
  [[nodiscard]] std::string_view principal() const;

  /// The topic that the current message was published to, or nothing.
  [[nodiscard]] std::string_view topic() const;

  /// The env's clock, which a test kit can step.
  [[nodiscard]] TimePoint now() const;

  /// Makes a child, as RpcEnv::setup_endpoint makes a top-level endpoint.
  template <class T, class... Arguments>
  RpcEndpointRef spawn(EndpointOptions options, Arguments&&... arguments) {
    return add_child(std::move(options), detail::make_factory<T>(std::forward<Arguments>(arguments)...));
  }

  template <class T, class... Arguments>
  RpcEndpointRef spawn(const std::convertible_to<std::string_view> auto& name, Arguments&&... arguments) {
    return spawn<T>(EndpointOptions{.name = std::string(std::string_view(name))},
                    std::forward<Arguments>(arguments)...);
  }

  /// For the children that are spawned from now on with no supervision of their own.
  void supervise_children(Supervision supervision);

  /// Returns at once. The target finishes its current message, and the rest become dead letters.
  void stop(const RpcEndpointRef& ref) const;

  /// on_terminated() runs once when `ref` is gone, also if it already is, and never after unwatch().
  void watch(const RpcEndpointRef& ref);
  void unwatch(const RpcEndpointRef& ref);

  /// A relative path starts from this endpoint.
  [[nodiscard]] Selection select(std::string_view uri_or_path) const;

  /// Makes this endpoint a member of `cluster://CLUSTER/service`, until it leaves or stops. A restart changes nothing.
  /// The future completes when the callers that the brokers know of have heard.
  Future<void> join(std::string_view service, const JoinOptions& options = {});
  void leave(std::string_view service);

  /// The same for a topic, or for all that fit a pattern with `*` and `?`. What is published after the future has
  /// completed arrives, once, however many of this endpoint's patterns fit.
  Future<void> subscribe(std::string_view pattern, const SubscribeOptions& options = {});
  void unsubscribe(std::string_view pattern);

  /// As RpcEnv::publish.
  template <class M>
  void publish(std::string_view topic, M&& message, const PublishOptions& options = {}) const {
    publication_to(topic, options).post(std::forward<M>(message), nullptr, detail::Target::IfFull::wait);
  }

  /// Posts `message` in place of the current one, with its sender, deadline, cancellation and headers. If that is an
  /// ask, `target` answers it, and what the handler returns is ignored: `return forward(target, message);`.
  template <class To, class M>
  detail::HandedOver forward(To target, M&& message) {
    const std::shared_ptr<detail::Pending> ask = begin_forward(target.settings());
    constexpr auto wait = detail::Target::IfFull::wait;
    ask ? target.post(std::forward<M>(message), ask, wait) : target.post(std::forward<M>(message), nullptr, wait);
    return {};
  }

  /// Puts the current message aside, unanswered and with all that came with it. What the handler returns is ignored.
  /// Past `inbox_limit` it is a dead letter instead.
  template <class M>
  detail::HandedOver stash(M&& message) {
    detail::MessageOf<M> owned(std::forward<M>(message));
    stash_payload(detail::payload_of(owned, detail::message_type<detail::MessageOf<M>>));
    return {};
  }

  /// What is stashed is handled next, in the order that it came. A restart does this too.
  void unstash_all();

  /// `co_await delay(1s)`.
  [[nodiscard]] Future<void> delay(Duration time) const;

  /// After `time`, this endpoint gets `what`: a message, or a function to call. Timers end with the object.
  template <class What>
  Timer schedule_once(Duration time, What what) {
    return add_timer(time, {}, detail::make_job([this, what = std::move(what)]() mutable { fire(what); }));
  }

  /// The same, again and again. Ticks that are missed while the endpoint is busy do not pile up.
  template <class What>
  Timer schedule_repeating(Duration interval, What what) {
    return add_timer(interval, interval, detail::make_job([this, what = std::move(what)]() mutable {
                       if constexpr (std::invocable<What&>) {
                         fire(what);
                       } else {
                         What copy = what;
                         fire(copy);
                       }
                     }));
  }

 protected:
  /// Throws invalid_argument unless an env is building the endpoint.
  RpcEndpoint();

 private:
  template <class What>
  void fire(What& what) {
    if constexpr (std::invocable<What&>) {
      static_assert(std::is_void_v<std::invoke_result_t<What&>>,
                    "askbus: a timer's function must return void. To run a coroutine, schedule a message");
      what();
    } else {
      using M = detail::MessageOf<What>;
      M message(std::move(what));
      handle_now(detail::payload_of(message, detail::message_type<M>));
    }
  }

  [[nodiscard]] detail::Target publication_to(std::string_view topic, const PublishOptions& options) const;
  RpcEndpointRef add_child(EndpointOptions options, std::unique_ptr<detail::Factory> factory);
  Timer add_timer(Duration first, std::optional<Duration> interval, std::unique_ptr<detail::Job> job);
  void handle_now(const detail::Payload& message);
  std::shared_ptr<detail::Pending> begin_forward(detail::Target& settings);
  void stash_payload(const detail::Payload& message);

  detail::ActorCell& cell_;
};

}  // namespace askbus

#include <askbus/detail/factory.hpp>
