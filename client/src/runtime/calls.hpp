#pragma once

#include <askbus/detail/endpoint_class.hpp>

#include <list>

namespace askbus::detail {

/// A handler or hook that is a coroutine, from its start to its end.
class Call {
 public:
  enum class Kind : std::uint8_t { message, hook, start };

  Kind kind = Kind::message;
  std::string name;  ///< The message's type, or the hook's name.
  Context context = {};
  std::shared_ptr<const void> argument = {};
  Coroutine coroutine = {};
  Delivery::Finish finish = nullptr;
  std::size_t bytes = 0;  ///< Those of its message.

  std::shared_ptr<Pending> awaited = {};
  TimePoint began = {};
  std::size_t kept = 0;  ///< What it counts for in the inbox.
  bool interrupted = false;
  std::list<Call>::iterator place = {};
};

/// One endpoint's coroutines. Only its turn calls it.
class Calls {
 public:
  explicit Calls(Cell& cell) : cell_(cell) {}

  void launch(Call call);

  /// Has `coroutine`, a part of `call`, resumed in the endpoint's turn when `pending` ends.
  void suspend(Call& call, const std::shared_ptr<Pending>& pending, std::coroutine_handle<> coroutine);

  /// Every await that is under way, or that one of these calls makes later, throws `cancelled`.
  void interrupt();

  /// Fails the asks to this endpoint that it cannot answer because it awaits them.
  void fail_waits_on_self();

  /// Keeps `token` until no message is being handled.
  void keep_until_settled(std::shared_ptr<void> token);

  /// What the oldest few calls await, other than delays.
  [[nodiscard]] std::vector<std::shared_ptr<Pending>> awaited_answers() const;

  /// `on_start` or `post_restart`, if it is suspended.
  [[nodiscard]] const Call* start() const;

  /// Answers `waiter` when start() has ended.
  void tell_when_started(const std::shared_ptr<Pending>& waiter) { start_waiters_.add(waiter); }

  [[nodiscard]] bool empty() const { return calls_.empty(); }
  [[nodiscard]] bool block_mail() const { return blocking_ > 0; }

 private:
  void resume(Call& call, std::coroutine_handle<> coroutine);
  void finish(Call& call);
  void show_oldest();
  void keep_bytes(Call& call);
  void let_bytes_go(const Call& call);
  void count(const Call& call, int change);
  [[nodiscard]] bool blocks_mail(const Call& call) const;

  Cell& cell_;
  std::list<Call> calls_;
  int blocking_ = 0;
  std::vector<std::shared_ptr<void>> tokens_;
  WeakList<Pending> start_waiters_;
};

}  // namespace askbus::detail
