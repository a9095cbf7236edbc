// What Task's coroutines share, whatever they return.
#pragma once

#include <atomic>
#include <concepts>
#include <coroutine>
#include <exception>
#include <memory>
#include <utility>

namespace askbus::detail {

class CoroutineCall;
class Pending;
class ReplyChannel;

/// Marks what a Task may await. Anything else could resume it outside its endpoint's turn.
struct Awaitable {};

/// Whom a coroutine works for. Both are null for one that is not askbus's.
struct CoroutineOwner {
  CoroutineCall* call = nullptr;   ///< A handler, a hook, or an endpoint's stream.
  ReplyChannel* stream = nullptr;  ///< A stream that belongs to no endpoint.
};

class PromiseBase {
 public:
  static std::suspend_always initial_suspend() noexcept { return {}; }
  auto final_suspend() noexcept {
    struct Leave : std::suspend_always {
      PromiseBase* promise;
      [[nodiscard]] std::coroutine_handle<> await_suspend(std::coroutine_handle<> /*self*/) const noexcept {
        return promise->one_has_arrived_.exchange(true) ? promise->awaiter_ : std::noop_coroutine();
      }
    };
    return Leave{{}, this};
  }
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  template <class T>
  static auto await_transform(T&& awaited) {
    if constexpr (std::derived_from<std::remove_cvref_t<T>, Awaitable>) {
      return std::forward<T>(awaited).operator co_await();
    } else {
      static_assert(!std::same_as<T, T>,
                    "askbus: a Task can co_await only a Future or a Task. For other work, use an askbus::Promise");
      return std::suspend_never();
    }
  }

  /// Runs the coroutine for `awaiter`, and returns whether it suspended. One that ends at once returns here, rather
  /// than resuming its awaiter, so that a loop of them does not grow the stack.
  bool run_for(std::coroutine_handle<> self, std::coroutine_handle<> awaiter) {
    awaiter_ = awaiter;
    self.resume();
    return !one_has_arrived_.exchange(true);
  }

  CoroutineOwner owner;
  std::exception_ptr exception;

 private:
  std::coroutine_handle<> awaiter_;
  std::atomic<bool> one_has_arrived_ = false;  // Of the two: the coroutine at its end, and run_for() at its own.
};

template <class Promise>
CoroutineOwner owner_of(std::coroutine_handle<Promise> coroutine) {
  if constexpr (std::derived_from<Promise, PromiseBase>) {
    return coroutine.promise().owner;
  } else {
    return {};
  }
}

/// Owns a coroutine, or nothing.
class Coroutine {
 public:
  Coroutine() = default;
  Coroutine(std::coroutine_handle<> handle, PromiseBase& promise) : handle_(handle), promise_(&promise) {}
  Coroutine(Coroutine&& other) noexcept : handle_(std::exchange(other.handle_, {})), promise_(other.promise_) {}
  Coroutine& operator=(Coroutine other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(promise_, other.promise_);
    return *this;
  }
  ~Coroutine() {
    if (handle_) handle_.destroy();
  }

  explicit operator bool() const { return static_cast<bool>(handle_); }
  [[nodiscard]] std::coroutine_handle<> handle() const { return handle_; }
  [[nodiscard]] PromiseBase& promise() const { return *promise_; }

 private:
  std::coroutine_handle<> handle_;
  PromiseBase* promise_ = nullptr;
};

/// Has `coroutine` resumed when `pending` ends. Returns false if it should simply go on.
bool suspend(CoroutineOwner owner, const std::shared_ptr<Pending>& pending, std::coroutine_handle<> coroutine);

/// Throws `cancelled` if the call's endpoint is stopping or restarting.
void throw_if_interrupted(const CoroutineCall* call);

}  // namespace askbus::detail
