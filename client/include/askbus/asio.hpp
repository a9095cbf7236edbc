// askbus in Asio's coroutines, and those in handlers. Nothing here blocks the thread of an event loop.
// It is for standalone Asio from 1.20, or with ASKBUS_BOOST_ASIO defined for Boost's from 1.77.
#pragma once

#include <askbus/promise.hpp>
#include <askbus/rpc_endpoint_ref.hpp>

#include <mutex>

#ifdef ASKBUS_BOOST_ASIO
#include <boost/asio.hpp>
#else
#include <asio.hpp>
#endif

namespace askbus {
namespace detail {

#ifdef ASKBUS_BOOST_ASIO
namespace io = ::boost::asio;
using IoErrorCode = ::boost::system::error_code;
#else
namespace io = ::asio;
using IoErrorCode = std::error_code;
#endif

/// A timer that never expires, and that any thread can end the wait for. The loop owns whoever waits for it, so if the
/// loop is destroyed, so is this, and it is no longer woken.
class Alarm {
 public:
  explicit Alarm(const io::any_io_executor& executor) : timer_(executor, io::steady_timer::time_point::max()) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  ~Alarm() {
    const std::scoped_lock lock(shared_->mutex);
    shared_->timer = nullptr;
  }

  /// Another thread may run `handler`, and destroy this, before it returns.
  void wait_for(const std::shared_ptr<Pending> pending, auto handler) {  // NOLINT(*-value-param)
    const std::shared_ptr<Shared> shared = shared_;
    std::unique_lock lock(shared->mutex);
    timer_.async_wait(std::move(handler));
    lock.unlock();
    pending->then_at_once(make_job([shared] {
      const std::scoped_lock lock(shared->mutex);
      if (shared->timer != nullptr) shared->timer->cancel();
    }));
  }

 private:
  struct Shared {
    io::steady_timer* timer;
    std::mutex mutex = {};
  };

  io::steady_timer timer_;
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>(&timer_);
};

struct WaitForAlarm {
  void operator()(auto handler, Alarm* alarm, const std::shared_ptr<Pending>* pending) const {
    alarm->wait_for(*pending, std::move(handler));
  }
};

/// Cancels the future unless it is taken, as when the coroutine is cancelled before it starts, or its loop is
/// destroyed.
template <class T>
struct CancelOnExit {
  explicit CancelOnExit(Future<T> awaited) : state(std::move(awaited).release()) {}
  CancelOnExit(CancelOnExit&&) noexcept = default;
  ~CancelOnExit() {
    if (state) state->cancel("it was cancelled");
  }

  std::shared_ptr<Outcome<T>> state;
};

template <class T>
io::awaitable<T> wait_in_loop(CancelOnExit<T> future) {
  Alarm alarm(co_await io::this_coro::executor);
  const std::shared_ptr<Pending> pending = future.state;
  IoErrorCode always_aborted;
  auto token = io::redirect_error(io::use_awaitable, always_aborted);
  co_await io::async_initiate<decltype(token), void(IoErrorCode)>(WaitForAlarm(), token, &alarm, &pending);
  pending->cancel("it was cancelled");  // Unless it has ended, the coroutine was.
  co_return static_cast<T>(future.state->take());
}

template <class To, class M>
io::awaitable<ReplyOf<M>> ask_in_loop(To target, M message) {
  for (;;) {
    // NOLINTNEXTLINE(bugprone-use-after-move): one that is refused stays here
    auto reply = target.try_ask(std::move(message));
    auto next = reply ? std::optional(wait_in_loop(CancelOnExit<ReplyOf<M>>(std::move(*reply)))) : std::nullopt;
    if (next) co_return co_await std::move(*next);
    co_await wait_in_loop(CancelOnExit<void>(target.room()));
  }
}

template <class To, class M>
io::awaitable<void> send_in_loop(To target, M message) {
  // NOLINTNEXTLINE(bugprone-use-after-move): one that is refused stays here
  while (!target.try_send(std::move(message))) co_await wait_in_loop(CancelOnExit<void>(target.room()));
}

template <class... Arguments>
constexpr void check_no_unsafe_temporary() {
  static_assert(!(UnsafeTemporary<Arguments> || ...),
                "askbus: g++ before 13 miscompiles a temporary struct in a co_await. Give the fields, as in "
                "`co_await askbus::async_ask<M>(target, fields...)`, or name the message or the future first");
}

}  // namespace detail

/// `co_await askbus::async_wait(future)` gives its value or throws its Error. Cancelling the coroutine cancels it.
template <class Awaited>
  requires std::derived_from<std::remove_cvref_t<Awaited>, Future<typename std::remove_cvref_t<Awaited>::Value>>
auto async_wait(Awaited&& future) {
  using T = typename std::remove_cvref_t<Awaited>::Value;
  detail::check_no_unsafe_temporary<Awaited>();
  return detail::wait_in_loop(detail::CancelOnExit<T>(Future<T>(future.state())));
}

/// As `target.ask(message)`, but if the target is full it is the coroutine that waits, and not its thread.
template <class To, class M>
auto async_ask(const To& target, M&& message) {
  detail::check_no_unsafe_temporary<M>();
  return detail::ask_in_loop(target, detail::MessageOf<M>(std::forward<M>(message)));
}

template <class M, class To, class... Fields>
  requires(!std::same_as<M, To> && detail::NotWhole<M, Fields...>)
auto async_ask(const To& target, Fields&&... fields) {
  detail::check_no_unsafe_temporary<Fields...>();
  return detail::ask_in_loop(target, detail::assemble<M>(std::forward<Fields>(fields)...));
}

/// The same for a send.
template <class To, class M>
auto async_send(const To& target, M&& message) {
  detail::check_no_unsafe_temporary<M>();
  return detail::send_in_loop(target, detail::MessageOf<M>(std::forward<M>(message)));
}

template <class M, class To, class... Fields>
  requires(!std::same_as<M, To> && detail::NotWhole<M, Fields...>)
auto async_send(const To& target, Fields&&... fields) {
  detail::check_no_unsafe_temporary<Fields...>();
  return detail::send_in_loop(target, detail::assemble<M>(std::forward<Fields>(fields)...));
}

/// Runs an Asio coroutine on a strand of `executor`, for a handler to await. Cancelling the Future cancels it. What it
/// throws fails the Future, with `handler_failed` unless it is an Error.
template <class Executor, class T>
Future<T> spawn_on(const Executor& executor, detail::io::awaitable<T> work) {
  namespace io = detail::io;
  const Promise<T> promise;
  const auto strand = io::make_strand(executor);
  const auto signal = std::make_shared<io::cancellation_signal>();
  const auto finish = [promise, signal](const std::exception_ptr& thrown, auto... value) {
    try {
      thrown ? std::rethrow_exception(thrown) : promise.set_value(std::move(value)...);
    } catch (const Error& error) {
      promise.fail(error);
    } catch (const std::exception& exception) {
      promise.fail(exception.what());
    }
  };
  io::post(strand, [promise, strand, signal, finish, work = std::move(work)]() mutable {
    if (promise.cancelled()) return;
    io::co_spawn(strand, std::move(work), io::bind_cancellation_slot(signal->slot(), finish));
    // Behind the coroutine's first step, which is what listens.
    promise.on_cancel(
        [strand, signal] { io::post(strand, [signal] { signal->emit(io::cancellation_type::terminal); }); });
  });
  return promise.future();
}

}  // namespace askbus
