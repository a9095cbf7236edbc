#pragma once

#include <askbus/detail/coroutine.hpp>
#include <askbus/detail/mail.hpp>

namespace askbus::detail {

class StreamPipe;

/// The promise of a coroutine that yields a stream's items, whatever their type.
class Producer : public PromiseBase {
 public:
  Producer();
  ~Producer();
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;

  /// What `co_yield` awaits.
  struct Yield {
    [[nodiscard]] bool await_ready() const { return goes_on; }
    void await_suspend(std::coroutine_handle<> coroutine) const { producer->pause(coroutine); }
    void await_resume() const {}

    Producer* producer;
    bool goes_on;
  };

  auto final_suspend() noexcept {
    struct Finish : std::suspend_always {
      void await_suspend(std::coroutine_handle<> coroutine) const noexcept { producer->finish(coroutine); }
      Producer* producer;
    };
    return Finish{{}, this};
  }

  void return_void() {}

 protected:
  /// Has the coroutine run: by the endpoint whose turn it is, or else once somebody reads it.
  std::shared_ptr<StreamHandle> start(std::coroutine_handle<> coroutine);

  Yield yield(const Payload& item);

 private:
  void pause(std::coroutine_handle<> coroutine);
  void finish(std::coroutine_handle<> coroutine) noexcept;

  std::shared_ptr<StreamPipe> pipe_;
};

}  // namespace askbus::detail
