#pragma once

#include <askbus/future.hpp>

#include <atomic>

namespace askbus {

namespace detail {

/// What the copies of a Promise share. Any thread may call it.
class PromiseCore {
 public:
  explicit PromiseCore(std::shared_ptr<Pending> pending);
  ~PromiseCore();
  PromiseCore(const PromiseCore&) = delete;
  PromiseCore& operator=(const PromiseCore&) = delete;

  void reply(const Payload& value);
  void on_cancel(std::function<void()> callback);

  const std::shared_ptr<Pending> pending;

 private:
  struct Cancellation;

  const std::shared_ptr<Cancellation> cancellation_;
  std::atomic<bool> has_value_ = false;
};

}  // namespace detail

/// Makes a Future of work that is not askbus's, so that a handler can await it. Any thread may complete it, and the
/// first to do so counts. If the last copy is dropped before that, the Future fails with `handler_failed`.
///
/// One that is made in a handler is cancelled with the handler's ask, and has its deadline.
template <class T = void>
class Promise {
 public:
  /// Its value can be taken once.
  [[nodiscard]] Future<T> future() const { return Future<T>(std::static_pointer_cast<State>(core_->pending)); }

  void set_value(detail::Stored<T> value) const {
    core_->reply(detail::payload_of(value, detail::reply_type<detail::Stored<T>, false>));
  }

  void set_value() const
    requires std::is_void_v<T>
  {
    set_value({});
  }

  void fail(const Error& error) const { core_->pending->fail(error); }
  void fail(std::string_view text) const { fail(Error(ErrorCode::handler_failed, std::string(text), true)); }

  /// Whether nobody waits any more.
  [[nodiscard]] bool cancelled() const { return core_->pending->withdrawn(); }

  /// Has `callback` called once if that comes about, on any thread. It must not block.
  void on_cancel(std::function<void()> callback) const { core_->on_cancel(std::move(callback)); }

 private:
  using State = detail::PendingReply<T, false>;

  std::shared_ptr<detail::PromiseCore> core_ = std::make_shared<detail::PromiseCore>(std::make_shared<State>());
};

}  // namespace askbus
