#pragma once

#include "actor/activity.hpp"
#include "actor/children.hpp"
#include "actor/handler_budget.hpp"
#include "actor/inbox.hpp"
#include "actor/inbox_stamps.hpp"
#include "actor/system_message.hpp"
#include "actor/turn_observer.hpp"
#include "ask/runtime.hpp"

namespace askbus {
class RpcEnv;
}

namespace askbus::detail {

/// What an env's endpoints share. It lasts until they have all ended.
struct CellHost {
  RpcEnv& env;
  HandlerBudget handler_budget = {};
};

/// One endpoint as others see it: an identity, an inbox and a place in the tree. It outlasts the endpoint's objects,
/// which come and go with restarts. ActorCell adds what runs them. Any thread may call it, but for the marked part.
class Cell : public LocalSender {
 public:
  struct Settings {
    bool reentrant;
    bool own_thread;
    bool allow_remote_stop;
    bool all_for_one;
  };

  /// How its stop stands. Each is only ever set.
  struct StopFlags {
    std::atomic<bool> stopping = false;
    std::atomic<bool> pill_queued = false;  ///< The first passes any limit; more would add nothing.
    std::atomic<bool> drains = false;       ///< A stop in good order waits for its Responders.
    std::atomic<bool> tree_drains = false;  ///< It does, or one below it.
  };

  /// Whom it waits for.
  struct Waits {
    std::vector<std::shared_ptr<Pending>> answers;
    std::vector<std::shared_ptr<Recipient>> full_targets;
  };

  Cell(std::shared_ptr<Runtime> runtime, CellHost& host, std::shared_ptr<Cell> parent, std::string path,
       std::uint64_t uid, Settings settings)
      : LocalSender(std::move(runtime), std::move(path), uid),
        host(host),
        parent(std::move(parent)),
        settings(settings),
        inbox(this->runtime().options()) {}

  /// Until this is called it takes mail and signals, but does not run.
  void start(std::shared_ptr<Executor> executor);

  [[nodiscard]] std::shared_ptr<Cell> share() { return std::static_pointer_cast<Cell>(shared_from_this()); }
  [[nodiscard]] std::string_view name() const { return std::string_view(path()).substr(path().rfind('/') + 1); }
  [[nodiscard]] bool is_guardian() const { return parent == nullptr; }
  [[nodiscard]] bool is_users() const { return path()[1] == 'u'; }

  [[nodiscard]] const EnvId& env() const final { return runtime().id(); }
  [[nodiscard]] bool has_room() const final { return inbox.has_room(); }
  [[nodiscard]] Pressure pressure() const final { return inbox.pressure(); }
  void tell_when_room(const std::shared_ptr<Pending>& waiter) final { inbox.tell_when_room(waiter); }
  [[nodiscard]] bool may_await_mail() const final;

  /// What is not taken stays with the caller, and the inbox says why.
  Inbox::Admission post(std::unique_ptr<Mail>& mail, Limit limit, bool unless_ending = false);
  bool post(std::unique_ptr<Job>& job, Inbox::Lane lane);

  /// Behind its mail, and past any limit.
  void post_in_order(std::unique_ptr<Job> job);
  void post_callback(std::unique_ptr<Job> job) final;
  bool submit(std::unique_ptr<Job> job, std::size_t bytes) final;

  /// Has `function(*this)` called in this endpoint's turn, ahead of its mail, unless it has ended.
  template <class Function>
  void control(Function function) {
    std::unique_ptr<Job> job = make_job([this, function = std::move(function)] { function(*this); });
    post(job, Inbox::Lane::control);
  }

  void tell(auto message) {
    control([message = std::move(message)](Cell& cell) { cell.receive(message); });
  }

  // Only its turn calls these.
  virtual void receive(const system_message::Any& message) = 0;
  [[nodiscard]] virtual Waits waits() = 0;

  CellHost& host;
  const std::shared_ptr<Cell> parent;
  const Settings settings;
  TurnObserver* observer = nullptr;  ///< Set before its first turn, by the executor, which it keeps.
  StopFlags stop_flags;
  InboxStamps stamps;
  Children children;

 protected:
  std::shared_ptr<Executor> executor_;
  std::shared_ptr<Cell> self_;  // Until its last turn is over.

 public:
  // Posters write to the first part of the inbox, and the running thread to its last and to what follows.
  Inbox inbox;
  Activity activity;

 private:
  bool schedule_if(Inbox::Admission admission);
};

}  // namespace askbus::detail
