#pragma once

#include "actor/coroutines.hpp"
#include "actor/drain.hpp"
#include "actor/endpoint_timer.hpp"
#include "actor/sender_throttle.hpp"
#include "actor/stash.hpp"
#include "actor/watches.hpp"

namespace askbus::detail {

/// The cell whose object this thread is about to construct.
inline Cell*& cell_being_built() {
  thread_local constinit Cell* cell = nullptr;
  return cell;
}

/// Takes one endpoint's object through its life: start, restart and stop. Only its turn calls it.
class Lifecycle {
 public:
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

  /// What an idle endpoint does without.
  struct Extras {
    explicit Extras(Cell& cell) : coroutines(cell), drain(cell), stash(cell), throttle(cell), watches(cell) {}
    Coroutines coroutines;
    Drain drain;
    Stash stash;
    SenderThrottle throttle;
    Watches watches;
    WeakList<EndpointTimer> timers;
  };

  Lifecycle(Cell& cell, std::unique_ptr<Factory> factory);
  ~Lifecycle();

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool is_live() const { return phase_ == Phase::running || phase_ == Phase::escalated; }
  [[nodiscard]] bool takes_mail() const {
    return is_steady() && !(extras_ && (extras_->coroutines.block_mail() || extras_->throttle.is_on()));
  }

  [[nodiscard]] const EndpointClass& endpoint_class() const { return class_; }
  [[nodiscard]] RpcEndpoint& object() const { return *object_; }

  /// Changes when an object's time is over, so that its callbacks are dropped.
  [[nodiscard]] std::uint32_t generation() const { return generation_; }

  Extras& extras() { return *(extras_ ? extras_ : extras_ = std::make_unique<Extras>(cell_)); }
  [[nodiscard]] Extras* extras_if_any() const { return extras_.get(); }

  /// Takes the steps that are due. It is called between messages, and only it builds, destroys or ends anything.
  void advance() {
    if (!is_steady()) take_steps();
    if (extras_) extras_->stash.release();
  }

  // Each of these only sets the course.
  void stop(std::string reason = {});
  void poison() { poisoned_ = true; }  ///< Stops once the handlers that are under way have finished.
  void restart(const Failure& failure);
  void escalate() { phase_ = Phase::escalated; }
  void resume();

  /// The child has escalated, and is to share this one's fate.
  void adopt_failure_of(std::shared_ptr<Cell> child) { setback().escalated_children.push_back(std::move(child)); }

  /// From now on its mail is dead letters.
  void close_mail(const std::string& stop_reason);
  void close_mail_with(const Error& why);

  /// Why it stopped, if not simply because it was told to.
  [[nodiscard]] std::string stop_reason() const { return setback_ ? setback_->stop_reason : std::string(); }

  template <class Argument>
  void run_hook(std::string_view name, EndpointClass::Hook<Argument> EndpointClass::* hook, Argument argument) {
    const auto kept = std::make_shared<const Argument>(std::move(argument));
    launch_hook(CoroutineCall::Kind::hook, name, kept, [&] { return (class_.*hook)(*object_, *kept); });
  }

  void run_on_error(const std::exception_ptr& cause);

  // What RpcEndpoint's own pre_restart and post_restart do.
  void stop_children_and_object();
  void run_on_start();

 private:
  /// What only an endpoint that has failed needs.
  struct Setback {
    Failure failure;
    std::string stop_reason;
    std::shared_ptr<Pending> backoff;
    std::vector<std::shared_ptr<Cell>> escalated_children;
  };

  [[nodiscard]] bool is_steady() const { return phase_ == Phase::running && !poisoned_; }
  [[nodiscard]] bool has_coroutines() const { return extras_ && !extras_->coroutines.empty(); }
  Setback& setback() { return *(setback_ ? setback_ : setback_ = std::make_unique<Setback>()); }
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
  void launch_hook(CoroutineCall::Kind kind, std::string_view name, std::shared_ptr<const void> argument,
                   const std::function<Coroutine()>& hook);
  bool run_quietly(std::string_view name, const std::function<void()>& hook);  ///< False if it threw.
  bool coroutines_have_finished();

  Cell& cell_;
  std::unique_ptr<Factory> factory_;
  const EndpointClass& class_;
  std::unique_ptr<RpcEndpoint> object_;
  std::unique_ptr<Extras> extras_;
  std::unique_ptr<Setback> setback_;
  std::uint32_t generation_ = 1;
  Phase phase_ = Phase::unborn;
  bool poisoned_ = false;
  bool on_stop_due_ = false;
};

}  // namespace askbus::detail
