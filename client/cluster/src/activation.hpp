#pragma once

#include <mutex>

#include "actor/actor_cell.hpp"
#include "entity_state.hpp"
#include "lease.hpp"

namespace askbus::cluster {

class Activation;

/// What the activations of one service share. Any thread may call it, with no lock of an activation held.
class Home {
 public:
  virtual ~Home() = default;

  virtual void load(std::shared_ptr<Activation> activation) = 0;
  virtual void commit(std::shared_ptr<Activation> activation) = 0;
  /// Its endpoint has ended, and its state is stored or never will be.
  virtual void finished(const Activation& activation) = 0;

  std::string service;
  Recipe recipe = {};
  std::shared_ptr<detail::Executor> pool;
};

/// One stay of one entity in memory. As its endpoint's executor it lets that run only once the state is there and while
/// the lease is proven; as its observer it holds each answer until the state that it saw is stored. Any thread may call
/// it.
class Activation final : public detail::Executor,
                         public detail::Runnable,
                         public detail::TurnObserver,
                         public std::enable_shared_from_this<Activation> {
 public:
  struct Change {
    std::uint64_t version;
    std::string state;
  };

  Activation(std::shared_ptr<Home> its_home, std::string its_key, std::uint64_t its_token,
             std::shared_ptr<Lease> its_lease)
      : home(std::move(its_home)), key(std::move(its_key)), token(its_token), lease(std::move(its_lease)) {}

  /// For its endpoint.
  std::unique_ptr<detail::Factory> make_factory();
  /// Before it is shared.
  void attach(const std::shared_ptr<detail::ActorCell>& cell);

  [[nodiscard]] std::string_view name() const { return key; }
  /// For whoever keeps that.
  [[nodiscard]] detail::ActorCell& cell() const { return *own_cell_; }

  /// The lease is proven again.
  void resume();
  /// Ends it with nothing more stored. The answers that it holds fail, and its mail is turned away with `why`.
  void fail(const Error& why);

  // For the threads of the store.
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  void loaded(std::optional<std::string> state);
  /// The latest, if there is a new one. The next asks for another commit.
  std::optional<Change> take_change();
  void committed(std::uint64_t version);

  // For its turn.
  [[nodiscard]] void* state() const { return state_->object(); }
  /// The one whose entity this thread is about to construct.
  static Activation*& being_built();

  void answer(const std::shared_ptr<detail::ReplyChannel>& caller, const detail::Payload& reply, const Error* failure,
              bool is_final) override;

  const std::shared_ptr<Home> home;
  const std::string key;
  const std::uint64_t token;
  const std::shared_ptr<Lease> lease;
  /// How many messages it had handled when none of its Responders was found to be awaited.
  std::atomic<std::uint64_t> unawaited_after = 0;

 private:
  struct Held {
    std::uint64_t version;  ///< `unknown` until the next checkpoint.
    std::shared_ptr<detail::ReplyChannel> caller;
    RawMessage reply = {};
    std::optional<Error> failure = {};
  };
  static constexpr std::uint64_t unknown = std::numeric_limits<std::uint64_t>::max();

  void execute(std::shared_ptr<detail::Runnable> work) override;
  bool run() override;
  bool after_step() override;
  void crashed() override;

  [[nodiscard]] bool is_proven() const { return lease->is_proven(time_since_boot()); }
  void open_state();
  void stop_cell(const Error& why);
  std::optional<Error> checkpoint();
  void hold(Held held);
  /// Runs what may run, and gives the answers that may be given. It releases the lock.
  void move_on(std::unique_lock<detail::SpinLock>& lock);

  detail::ActorCell* own_cell_ = nullptr;

  // Its turn has these.
  std::optional<EntityState> state_;
  bool is_checkpointed_ = false;  // Nothing has run since.
  bool has_stopped_cell_ = false;

  detail::SpinLock mutex_;                   // Guards the rest.
  std::shared_ptr<detail::ActorCell> cell_;  // Until it has ended. Only its turn changes it.
  std::optional<std::string> stored_state_;  // Until its first turn.
  std::optional<Change> change_;
  std::uint64_t version_ = 0;
  std::uint64_t stored_version_ = 0;
  std::vector<Held> held_;
  std::optional<Error> failure_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> is_loaded_ = false;
  bool is_parked_ = true;  // Its endpoint wants a turn, and may not have it yet.
  bool has_ended_ = false;
  bool has_finished_ = false;
};

}  // namespace askbus::cluster
