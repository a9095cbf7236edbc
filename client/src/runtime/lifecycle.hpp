#pragma once

#include <askbus/rpc_endpoint.hpp>

#include "runtime/calls.hpp"
#include "runtime/supervisor.hpp"

namespace askbus::detail {

/// Takes one endpoint's object through its life: start, failure, restart and stop. Only its turn calls it.
class Lifecycle {
 public:
  Lifecycle(Cell& cell, std::unique_ptr<Factory> factory, std::shared_ptr<const Supervision> supervision);
  ~Lifecycle();

  [[nodiscard]] bool takes_mail() const { return phase_ == Phase::running && !poisoned_; }
  [[nodiscard]] bool ended() const { return phase_ == Phase::ended; }
  [[nodiscard]] const EndpointClass& endpoint_class() const { return class_; }
  [[nodiscard]] RpcEndpoint& object() const { return *object_; }

  /// Changes when an object's time is over, so that its callbacks are dropped.
  [[nodiscard]] std::uint32_t generation() const { return generation_; }

  /// Takes the steps that are due. It is called between messages, and only it builds, destroys or ends anything.
  void advance() {
    if (!takes_mail()) take_steps();
  }

  void stop();

  /// Stops once the handlers that are under way have finished.
  void poison() { poisoned_ = true; }

  /// A handler, hook or callback has thrown. This fails its ask and, unless it was an answer, supervises.
  void threw(const std::exception_ptr& thrown, std::string_view doing, Asker* asker);
  void failed_to_start(const std::exception_ptr& thrown);

  template <class Argument>
  void run_hook(std::string_view name, EndpointClass::Hook<Argument> EndpointClass::* hook, Argument argument) {
    const auto kept = std::make_shared<const Argument>(std::move(argument));
    launch_hook(Call::Kind::hook, name, kept, [&] { return (class_.*hook)(*object_, *kept); });
  }

  // What RpcEndpoint's own pre_restart and post_restart do.
  void stop_children_and_object();
  void run_on_start();

  void supervise_children(Supervision supervision);
  [[nodiscard]] std::shared_ptr<const Supervision> children_supervision() const;

  /// Why it stopped, if not simply because it was told to.
  [[nodiscard]] std::string epitaph() const;

 private:
  enum class Phase : std::uint8_t {
    unborn,
    running,
    escalated,         ///< Waits for its parent's verdict.
    restart_calls,     ///< Waits for its coroutines to finish,
    restart_children,  ///< then for the children that pre_restart stopped,
    restart_backoff,   ///< and then for its backoff.
    stop_mail,         ///< Has yet to close its inbox,
    stop_calls,        ///< then waits for its coroutines,
    stop_children,     ///< and then for its children.
    ended,
  };

  struct Failure {
    /// Always a std::exception. Endpoints share it through a count that ThreadSanitizer can see, unlike its own.
    std::shared_ptr<const std::exception_ptr> cause;
    std::string doing;
    Duration backoff{};
  };

  /// What only an endpoint that has failed, or has supervised, needs.
  struct Troubles {
    Supervisor supervisor;
    Failure failure;
    std::string epitaph;
    std::shared_ptr<Pending> backoff;
    std::vector<std::shared_ptr<Cell>> escalated_children;
    std::shared_ptr<const Supervision> for_children;
  };

  // In lifecycle.cpp: the steps.
  void take_steps();
  bool take_step();
  void build();
  void run_pre_restart();
  void begin_backoff();
  std::shared_ptr<Pending> end_backoff();
  bool stop_next();
  void run_on_stop();
  void retire_object();
  void end();
  void launch_hook(Call::Kind kind, std::string_view name, std::shared_ptr<const void> argument,
                   const std::function<Coroutine()>& hook);
  bool run_quietly(std::string_view name, const std::function<void()>& hook);  ///< False if it threw.
  bool calls_have_finished();

  // In failure.cpp: supervision.
  void supervise(Failure failure);
  void apply(Directive directive, const Failure& failure, const std::string& epitaph);
  void take_siblings_along(Directive directive, const Failure& failure, const std::string& epitaph);
  void restart(const Failure& failure);
  void restart_late(const Failure& failure);
  void resume();
  void child_escalated(const std::shared_ptr<Cell>& child, const Failure& failure);
  void restart_escalated_children();
  void report_error(const std::exception_ptr& cause);
  void stop_because(std::string epitaph);
  [[nodiscard]] bool live() const { return phase_ == Phase::running || phase_ == Phase::escalated; }
  [[nodiscard]] bool all_for_one() const { return supervision_ && supervision_->all_for_one; }  ///< Any thread may ask.
  Troubles& troubles();

  Cell& cell_;
  std::unique_ptr<Factory> factory_;
  const EndpointClass& class_;
  std::unique_ptr<RpcEndpoint> object_;
  const std::shared_ptr<const Supervision> supervision_;
  std::unique_ptr<Troubles> troubles_;
  std::uint32_t generation_ = 1;
  Phase phase_ = Phase::unborn;
  bool poisoned_ = false;
  bool on_stop_due_ = false;
};

/// Calls `function` with the exception. One that is not a std::exception is given as one that says so.
void with_exception(const std::exception_ptr& thrown, const std::function<void(const std::exception&)>& function);
std::string what(const std::exception_ptr& thrown);

}  // namespace askbus::detail
