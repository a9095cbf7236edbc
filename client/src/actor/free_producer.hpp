#pragma once

#include <askbus/detail/coroutine.hpp>

#include "ask/current_turn.hpp"
#include "ask/runtime.hpp"
#include "ask/streams/stream_pipe.hpp"
#include "exec/turn_limit.hpp"

namespace askbus::detail {

/// Runs a stream's coroutine that no endpoint has made: on the pool of the stream's env, or with none on the thread
/// of its reader. Between its steps the coroutine owns itself.
inline void resume_free_producer(const std::shared_ptr<StreamPipe>& pipe, std::coroutine_handle<> coroutine) {
  const std::shared_ptr<Runtime> runtime = pipe->runtime();
  const auto step = [pipe, runtime, coroutine] {
    std::optional<TimeSlice> slice;
    if (runtime) slice.emplace(runtime->engine());
    const Scoped in_no_turn(current_turn(), {.slice = slice ? &*slice : nullptr});
    if (runtime && runtime->ended()) pipe->fail(runtime->shutdown_error());
    pipe->withdrawn() || (runtime && runtime->ended()) ? coroutine.destroy() : coroutine.resume();
  };
  runtime ? run_on(*runtime->engine().pool(), step) : step();
}

/// Starts such a coroutine when its stream is claimed.
class FreeProducer final : public StreamSource {
 public:
  FreeProducer(const std::shared_ptr<StreamPipe>& pipe, std::coroutine_handle<> coroutine)
      : pipe_(pipe), coroutine_(coroutine) {}

  void allow(std::uint64_t /*limit*/) override { start(); }
  void drop() override { start(); }

 private:
  void start() {
    if (!has_started_.exchange(true)) resume_free_producer(pipe_.lock(), coroutine_);
  }

  const std::weak_ptr<StreamPipe> pipe_;  // The coroutine keeps it.
  const std::coroutine_handle<> coroutine_;
  std::atomic<bool> has_started_ = false;
};

}  // namespace askbus::detail
