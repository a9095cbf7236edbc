#include <askbus/detail/stream_reader.hpp>

#include "ask/backpressure.hpp"
#include "ask/runtime.hpp"
#include "ask/streams/stream_pipe.hpp"

namespace askbus::detail {
namespace {

/// For a thread, which would wait for ever if it wrote more than this before handing the stream to anybody.
constexpr std::size_t first_feed_window = 64 * kib;

/// How far a writer that cannot wait may get ahead.
constexpr std::size_t most_unread = 16 * mib;

}  // namespace

StreamFeed::StreamFeed()
    : pipe_(std::make_shared<StreamPipe>(current_runtime() != nullptr ? current_runtime()->shared_from_this() : nullptr,
                                         current_runtime() != nullptr ? wire::first_credit : first_feed_window)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
StreamFeed::~StreamFeed() {
  if (has_ended_) return;
  const std::shared_ptr<Runtime> runtime = pipe_->runtime();
  pipe_->fail(runtime && runtime->shutting_down()
                  ? runtime->shutdown_error()
                  : Error(ErrorCode::handler_failed, "its StreamWriter was dropped before close()"));
}

std::shared_ptr<StreamHandle> StreamFeed::make_handle() const { return std::make_shared<StreamHandle>(pipe_); }

bool StreamFeed::write(const Payload& item, bool only_if_room) {
  const bool may_wait = !only_if_room && waits_for_room();
  std::unique_lock lock(mutex_);
  while (!has_ended_ && !cancelled() && !has_room_) {
    has_room_ = pipe_->has_room();
    if (has_room_) break;
    if (only_if_room) return false;
    if (!may_wait && pipe_->unread() < most_unread) break;
    if (!may_wait) {
      has_ended_ = true;
      pipe_->fail({ErrorCode::overloaded,
                   concat("its reader fell ", format_size(most_unread), " behind a writer that could not wait")});
      break;
    }
    lock.unlock();
    pipe_->room()->wait(forever);
    lock.lock();
  }
  if (has_ended_ || cancelled()) return false;
  has_room_ = pipe_->write(item);
  return true;
}

void StreamFeed::end(const Error* failure) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_ended_, true)) failure != nullptr ? pipe_->fail(*failure) : pipe_->reply({});
}

bool StreamFeed::cancelled() const { return pipe_->withdrawn(); }

std::shared_ptr<Outcome<void>> StreamFeed::room() const { return pipe_->room(); }

}  // namespace askbus::detail
