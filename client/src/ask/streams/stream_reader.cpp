#include <askbus/detail/stream_reader.hpp>

#include "ask/current_turn.hpp"
#include "ask/runtime.hpp"
#include "ask/streams/encoded_items.hpp"
#include "ask/streams/stream_pipe.hpp"

namespace askbus::detail {

StreamReader::StreamReader(std::shared_ptr<StreamHandle> handle) : handle_(std::move(handle)), pipe_(handle_->pipe) {}

StreamReader::~StreamReader() = default;

bool StreamReader::wait(Payload& item) {
  while (!find_item()) {
    if (const LocalSender* const endpoint = current_turn().sender) check_may_block_in(*endpoint);
    const auto waiter = std::allocate_shared<PendingReply<void>>(PoolAllocator<char>());
    pipe_->tell_when_ready(waiter, forever, false);
    waiter->wait(forever);
  }
  ++last_number_;
  return give(item);
}

void StreamReader::check_may_block_in(const LocalSender& endpoint) const {
  if (&endpoint != pipe_->host()) return;
  throw Error(ErrorCode::invalid_argument,
              "an endpoint cannot run a stream's producer while it blocks for its items. Use co_await stream.next()");
}

std::uint64_t StreamReader::expect(const std::shared_ptr<Pending>& waiter, Duration limit) {
  const bool is_ready = find_item();
  const std::uint64_t number = ++last_number_;
  pipe_->tell_when_ready(waiter, limit, is_ready);
  return number;
}

bool StreamReader::take(std::uint64_t number, Payload& item) {
  if (number != last_number_ || !handle_ || !find_item())
    throw Error(ErrorCode::invalid_argument, "a later next() has replaced this one. Take each before the next");
  return give(item);
}

void StreamReader::decode(Payload item, const std::function<void(const Payload&, Runtime*)>& read) {
  try {
    if (!runtime_) runtime_ = pipe_->runtime();
    read(pipe_->encodable(item), current_runtime() != nullptr ? current_runtime() : runtime_.get());
  } catch (const Error& problem) {
    failure_ = std::make_unique<Error>(ErrorCode::bad_message, concat("an item does not fit: ", problem.what()), true);
    pipe_->cancel();
    give(item);
  }
}

std::shared_ptr<StreamHandle> StreamReader::hand_over(const Type& items) {
  if (failure_ && !has_ended_) throw Error(*failure_);
  drop_given();
  // Items that are objects have the type of the first Stream, which a reader of another type does not know.
  if (items.encode != nullptr && pipe_->encodable({.type = &items}).type == &items) pipe_->set_item_type(items);
  if (std::exchange(has_claimed_, false)) handle_ = pipe_->unclaim(taken_, unreported_);
  ++last_number_;
  return std::move(handle_);
}

void StreamReader::keep_until_end(std::shared_ptr<const Origin> origin) { pipe_->keep_until_end(std::move(origin)); }

void StreamReader::abandon() {
  if (has_claimed_) pipe_->cancel();
}

// Returns whether give() has something to say.
bool StreamReader::find_item() {
  drop_given();
  if (!taken_.empty() && unreported_ < report_at_) [[likely]]
    return true;
  if (!has_claimed_ && !failure_) claim();
  if (has_ended_ || failure_) return true;
  StreamPipe::Taken taken = pipe_->take(taken_, std::exchange(unreported_, 0));
  report_at_ = taken.report_at;
  has_ended_ = taken.has_ended;
  if (taken.failure) failure_ = std::make_unique<Error>(*taken.failure);
  return has_ended_ || !taken_.empty();
}

bool StreamReader::give(Payload& item) {
  if (failure_)
    throw AskFailed(failure_->reworded(printable(concat("the stream broke off: ", failure_->what())), true));
  if (has_ended_) return false;
  item = taken_.front().front();
  return has_given_ = true;
}

void StreamReader::claim() {
  if (const LocalSender* const endpoint = current_turn().sender) pipe_->join_env(endpoint->shared_runtime());
  has_claimed_ = pipe_->claim(handle_->generation);
  if (!has_claimed_) failure_ = std::make_unique<Error>(taken_by_another());
}

void StreamReader::drop_given() {
  if (std::exchange(has_given_, false)) unreported_ += pop_item(taken_);
}

}  // namespace askbus::detail
