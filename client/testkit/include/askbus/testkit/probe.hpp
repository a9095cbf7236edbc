#pragma once

#include <askbus/rpc_env.hpp>
#include <askbus/testkit/unexpected.hpp>

#include <any>

namespace askbus::testkit {

/// An ask that a Probe got, for the test to answer.
template <class M>
struct Asked {
  M message;
  Responder<detail::ReplyOf<M>> responder;
};

/// What a Probe is, whichever types it takes.
class ProbeBase {
 public:
  static constexpr Duration default_patience = std::chrono::seconds(10);

  ProbeBase(const ProbeBase&) = delete;
  ProbeBase& operator=(const ProbeBase&) = delete;

  [[nodiscard]] const RpcEndpointRef& ref() const { return ref_; }

  /// The sender of the message that was last taken.
  [[nodiscard]] const RpcEndpointRef& last_sender() const { return last_sender_; }

  /// Sends with the probe as sender().
  template <class M>
  void send(const RpcEndpointRef& target, M message) {
    auto held = std::make_shared<M>(std::move(message));
    in_turn([target, held](RpcEndpoint&) { target.send(std::move(*held)); });
  }

  void watch(const RpcEndpointRef& target);
  void unwatch(const RpcEndpointRef& target);

  /// The next thing to arrive must be a Terminated.
  Terminated expect_terminated(Duration within = default_patience) { return take<Terminated>("Terminated", within); }

  /// From now on the env's dead letters arrive here too, and are not logged.
  void watch_dead_letters();

  /// The next thing to arrive must be a dead letter.
  DeadLetter expect_dead_letter(Duration within = default_patience) {
    return take<DeadLetter>("a dead letter", within);
  }

  /// Nothing may arrive for so long. On a TestEnv that takes no real time.
  void expect_nothing(Duration during);

 protected:
  struct Arrival {
    std::string what;
    std::any value;  ///< A shared_ptr, as `any` must be able to copy it.
    RpcEndpointRef sender;
  };
  class Arrivals;

  /// Has the probe's endpoint run a function.
  struct RunInTurn {
    std::function<void(RpcEndpoint&)> run;
    using Reply = void;
  };

  ProbeBase(RpcEnv& env, std::string name);
  ~ProbeBase();

  static void record(Arrivals& arrivals, Arrival arrival);

  template <class T>
  T take(std::string_view what, Duration within) {
    Arrival arrival = next(what, within);
    const auto* value = std::any_cast<std::shared_ptr<T>>(&arrival.value);
    if (value == nullptr) mismatch(what, arrival);
    return std::move(**value);
  }

  RpcEnv& env_;
  std::string name_;
  std::shared_ptr<Arrivals> arrivals_;
  RpcEndpointRef ref_;

 private:
  void in_turn(std::function<void(RpcEndpoint&)> function);
  Arrival next(std::string_view what, Duration within);
  [[noreturn]] void mismatch(std::string_view expected, const Arrival& found) const;

  RpcEndpointRef last_sender_;
};

/// An endpoint for a test to stand behind: it takes these message types, and the test says what it expects next.
/// It works in any env, and stops when it is destroyed, which must be before its env is.
template <class... Types>
class Probe : public ProbeBase {
 public:
  /// An empty name is generated.
  explicit Probe(RpcEnv& env, std::string name = {}) : ProbeBase(env, std::move(name)) {
    ref_ = env.setup_endpoint<Endpoint>(name_, arrivals_);
  }

  /// The next thing to arrive must be an M that was sent.
  template <class M>
  M expect(Duration within = default_patience) {
    static_assert((std::same_as<M, Types> || ...), "askbus: list the type in Probe<...>");
    return take<M>(sent<M>(), within);
  }

  /// The next thing to arrive must be an M that was asked.
  template <class M>
  Asked<M> expect_ask(Duration within = default_patience) {
    static_assert((std::same_as<M, Types> || ...), "askbus: list the type in Probe<...>");
    return take<Asked<M>>("an ask of " + sent<M>(), within);
  }

 private:
  template <class M>
  static std::string sent() {
    return std::string(detail::message_type<M>.name.empty() ? "RawMessage" : detail::message_type<M>.name);
  }

  class Endpoint : public RpcEndpoint {
   public:
    using Handles = Messages<RunInTurn, Types...>;

    explicit Endpoint(std::shared_ptr<Arrivals> arrivals) : arrivals_(std::move(arrivals)) {}

    void receive_and_reply(const RunInTurn& errand) { errand.run(*this); }

    template <class M>
      requires(!std::same_as<M, RunInTurn>)
    void receive(M message) {
      note(sent<M>(), std::move(message));
    }

    template <class M>
      requires(!std::same_as<M, RunInTurn>)
    void receive_and_reply(M message, Responder<detail::ReplyOf<M>> responder) {
      note("an ask of " + sent<M>(), Asked<M>{std::move(message), std::move(responder)});
    }

    void on_terminated(const Terminated& terminated) { note("Terminated of " + terminated.ref.path(), terminated); }

   private:
    template <class T>
    void note(std::string what, T value) {
      record(*arrivals_, {.what = std::move(what), .value = std::make_shared<T>(std::move(value)), .sender = sender()});
    }

    std::shared_ptr<Arrivals> arrivals_;
  };
};

}  // namespace askbus::testkit
