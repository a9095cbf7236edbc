#pragma once

#include <askbus/detail/coroutine.hpp>
#include <askbus/detail/pending.hpp>
#include <askbus/result.hpp>

#include <functional>

namespace askbus {

/// The reply to an ask, or its Error. Take it once: with get(), co_await or then(). Dropping it cancels nothing.
template <class T>
class Future : public detail::Awaitable {
 public:
  using Value = T;

  Future() = default;
  explicit Future(std::shared_ptr<detail::Outcome<T>> state) : state_(std::move(state)) {}
  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;

  /// Blocks, and throws the Error. On the pool, where blocking could deadlock, it throws unless ready() has said yes.
  T get() const {
    state()->wait(forever);
    return static_cast<T>(state_->take());
  }

  /// Like get(), but an Error is returned and not thrown.
  [[nodiscard]] Result<T> result() const {
    state()->wait(forever);
    return state_->result();
  }

  [[nodiscard]] bool ready() const { return state()->poll(); }

  /// Blocks for `limit` at most, and returns ready(). The ask goes on.
  [[nodiscard]] bool wait_for(Duration limit) const { return state()->wait(limit); }

  /// Calls `callback(Result<T>)`. Inside an endpoint that is in its turn, and never after its object is gone.
  /// Elsewhere it is on the pool.
  template <std::invocable<Result<T>> Callback>
  void then(Callback callback) const& {
    state()->then(job_for(state_, std::move(callback)));
  }

  template <std::invocable<Result<T>> Callback>
  void then(Callback callback) && {
    detail::Pending& pending = *state();
    pending.has_one_taker();
    pending.then(job_for(std::move(state_), std::move(callback)));
  }

  /// Hands the call to `executor`, which takes a `std::function<void()>` and runs it where it likes.
  template <std::invocable<std::function<void()>> Executor, std::invocable<Result<T>> Callback>
  void then(Executor executor, Callback callback) const& {
    const std::shared_ptr<detail::Job> job = job_for(state(), std::move(callback));
    state_->then_on_pool(detail::make_job(
        [executor = std::move(executor), job]() mutable { executor(std::function<void()>([job] { job->run(); })); }));
  }

  /// Ends the ask with `cancelled`, unless it has ended. If it is still queued it is not run; a running handler sees
  /// cancelled(), and the asks that it has made are cancelled too.
  void cancel() const {
    std::shared_ptr(state())->cancel("it was cancelled");  // A copy: whoever sees the end may destroy this Future.
  }

  auto operator co_await() const { return Awaiter(state()); }

  /// For the library.
  [[nodiscard]] const std::shared_ptr<detail::Outcome<T>>& state() const {
    if (!state_) throw Error(ErrorCode::invalid_argument, "this Future is empty, or has been moved from");
    return state_;
  }
  std::shared_ptr<detail::Outcome<T>> release() && { return std::move(state_); }

 private:
  class Awaiter : public std::suspend_always {
   public:
    explicit Awaiter(std::shared_ptr<detail::Outcome<T>> state) : state_(std::move(state)) {}

    template <class Promise>
    bool await_suspend(std::coroutine_handle<Promise> coroutine) {
      const detail::CoroutineOwner owner = detail::owner_of(coroutine);
      call_ = owner.call;
      return detail::suspend(owner, state_, coroutine);
    }

    T await_resume() {
      detail::throw_if_interrupted(call_);
      return static_cast<T>(state_->take());
    }

   private:
    std::shared_ptr<detail::Outcome<T>> state_;
    detail::CoroutineCall* call_ = nullptr;
  };

  template <class Callback>
  static std::unique_ptr<detail::Job> job_for(std::shared_ptr<detail::Outcome<T>> state, Callback callback) {
    static_assert(
        !requires { typename std::invoke_result_t<Callback&, Result<T>>::promise_type; },
        "askbus: a callback cannot be a coroutine, as nothing would await it. Use co_await in a handler");
    return detail::make_job(
        [state = std::move(state), callback = std::move(callback)]() mutable { callback(state->result()); });
  }

  std::shared_ptr<detail::Outcome<T>> state_;
};

namespace detail {

// g++ before 13 destroys the members of an aggregate temporary twice, if it is in the operand of a co_await.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
inline constexpr bool miscompiles_temporaries = true;
#else
inline constexpr bool miscompiles_temporaries = false;
#endif

/// The Future of a call that was given such a temporary. It can be awaited only by name.
template <class T>
class FutureOfTemporary : public Future<T> {
 public:
  using Future<T>::Future;

  auto operator co_await() const& { return Future<T>::operator co_await(); }
  auto operator co_await() && {
    static_assert(
        !std::is_same_v<T, T>,
        "askbus: g++ before 13 miscompiles `co_await ref.ask(M{...})`. Write `co_await ref.ask<M>(fields...)`, "
        "or name the future first: `auto reply = ref.ask(M{...}); co_await reply;`");
    return Future<T>::operator co_await();
  }
};

/// An aggregate, or what looks like a lambda with captures, that has something to destroy.
template <class T>
concept DestroyedTwice =
    !std::is_trivially_destructible_v<T> &&
    (std::is_aggregate_v<T> || !(std::is_default_constructible_v<T> || std::is_move_assignable_v<T>));

template <class Argument>
concept UnsafeTemporary =
    miscompiles_temporaries && !std::is_lvalue_reference_v<Argument> &&
    (is_a<std::remove_cvref_t<Argument>, FutureOfTemporary> || DestroyedTwice<std::remove_cvref_t<Argument>>);

template <class T, class... Arguments>
using FutureFor = std::conditional_t<(UnsafeTemporary<Arguments> || ...), FutureOfTemporary<T>, Future<T>>;

}  // namespace detail
}  // namespace askbus
