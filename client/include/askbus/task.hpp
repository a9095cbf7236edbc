#pragma once

#include <askbus/detail/coroutine.hpp>
#include <askbus/error.hpp>

#include <optional>
#include <variant>

namespace askbus {
namespace detail {

/// What forward() and stash() give. A handler can return it in place of any reply, and it is never sent.
struct HandedOver {
  template <std::default_initializable T>
  operator T() const {
    return T();
  }
};

template <class T>
struct Returns : PromiseBase {
  void return_value(std::same_as<HandedOver> auto&& /*nothing*/) { value.emplace(); }

  template <class Value = T>
    requires(!std::same_as<Value, HandedOver>)
  void return_value(Value&& returned) {
    value.emplace(std::forward<Value>(returned));
  }
  std::optional<T> value;
};

template <>
struct Returns<void> : PromiseBase {
  void return_void() { value.emplace(); }
  std::optional<std::monostate> value;
};

}  // namespace detail

/// What a coroutine handler returns, and any coroutine that it awaits. It starts when it is awaited, and always
/// runs in its endpoint's turn.
template <class T = void>
class [[nodiscard("a Task does nothing until it is awaited")]] Task : public detail::Awaitable {
 public:
  struct promise_type : detail::Returns<T> {
    Task get_return_object() { return Task({std::coroutine_handle<promise_type>::from_promise(*this), *this}); }
  };

  auto operator co_await() {
    if (!coroutine_) throw Error(ErrorCode::invalid_argument, "a Task can be awaited only once");
    return Awaiter(std::move(coroutine_));
  }

  /// For the library, which runs handlers.
  detail::Coroutine release() && { return std::move(coroutine_); }

 private:
  class Awaiter : public std::suspend_always {
   public:
    explicit Awaiter(detail::Coroutine coroutine) : coroutine_(std::move(coroutine)) {}

    template <class Promise>
    bool await_suspend(std::coroutine_handle<Promise> awaiter) {
      coroutine_.promise().owner = detail::owner_of(awaiter);
      return coroutine_.promise().run_for(coroutine_.handle(), awaiter);
    }

    T await_resume() {
      auto& promise = static_cast<promise_type&>(coroutine_.promise());
      if (promise.exception) std::rethrow_exception(promise.exception);
      if constexpr (!std::is_void_v<T>) return std::move(*promise.value);
    }

   private:
    detail::Coroutine coroutine_;
  };

  explicit Task(detail::Coroutine coroutine) : coroutine_(std::move(coroutine)) {}

  detail::Coroutine coroutine_;
};

}  // namespace askbus
