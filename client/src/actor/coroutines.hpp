#pragma once

#include <askbus/detail/endpoint_class.hpp>

#include <list>

#include "actor/cell.hpp"
#include "exec/gate.hpp"

namespace askbus::detail {

class Coroutines;

/// A handler, hook or stream's producer that is a coroutine, from its start to its end.
class CoroutineCall {
 public:
  enum class Kind : std::uint8_t { message, hook, start, producer };

  Kind kind = Kind::message;
  std::string name;  ///< The message's type, or the hook's name.
  Handling handling;
  MessageContext context = {};
  Coroutine coroutine = {};
  Delivery::Finish finish = nullptr;
  std::size_t bytes = 0;  ///< Those of its message.
  Stopwatch stopwatch = {};

  std::shared_ptr<Pending> awaited = {};
  TimePoint began = {};
  Coroutines* owner = nullptr;
  std::size_t kept = 0;  ///< What it counts for in the inbox.
  bool interrupted = false;
  bool is_at_yield = false;  ///< Or at its start. There it is destroyed, and not resumed, if nobody wants its items.
  std::list<CoroutineCall>::iterator place = {};
};

/// One endpoint's coroutines. Only its turn calls it.
class Coroutines {
 public:
  explicit Coroutines(Cell& cell) : cell_(cell) {}

  void launch(CoroutineCall call);

  /// For a producer, which starts once the present handler has returned or is suspended.
  void launch_later(CoroutineCall call);

  /// Has `coroutine`, a part of `call`, resumed in the endpoint's turn when `pending` ends.
  void suspend(CoroutineCall& call, const std::shared_ptr<Pending>& pending, std::coroutine_handle<> coroutine);

  /// Every await that is under way, or that one of these calls makes later, throws `cancelled`.
  void interrupt();

  /// Fails the asks to this endpoint that it cannot answer because it awaits them.
  void fail_waits_on_self();

  /// Holds the gate until no message is being handled.
  void hold_until_settled(Gate::Holder gate);

  /// What the oldest few calls await, other than delays.
  [[nodiscard]] std::vector<std::shared_ptr<Pending>> awaited_answers() const;

  /// `on_start` or `post_restart`, if it is suspended.
  [[nodiscard]] const CoroutineCall* start() const;

  /// Answers `waiter` when start() has ended.
  void tell_when_started(const std::shared_ptr<Pending>& waiter) { start_waiters_.add(waiter); }

  [[nodiscard]] bool empty() const { return calls_.empty() && producers_.empty(); }
  [[nodiscard]] bool block_mail() const { return blocking_ > 0; }

 private:
  CoroutineCall& add(CoroutineCall call);
  [[nodiscard]] bool is_oldest(const CoroutineCall& call) const { return !calls_.empty() && &call == &calls_.front(); }
  void resume(CoroutineCall& call, std::coroutine_handle<> coroutine);
  void finish(CoroutineCall& call);
  void end_stream(CoroutineCall& call);
  void show_oldest();
  void keep_bytes(CoroutineCall& call);
  void let_bytes_go(const CoroutineCall& call);
  void count(const CoroutineCall& call, int change);
  [[nodiscard]] bool blocks_mail(const CoroutineCall& call) const;

  Cell& cell_;
  std::list<CoroutineCall> calls_;
  std::list<CoroutineCall> producers_;  // Apart, since one that lasts is no sign of trouble.
  int blocking_ = 0;
  std::vector<Gate::Holder> gates_;
  WeakList<Pending> start_waiters_;
};

}  // namespace askbus::detail
