#include "net/send_limit.hpp"

#include <sys/eventfd.h>

#include <atomic>
#include <utility>

#include "wire/frame.hpp"

namespace askbus::net {

// Loans use these two on libzmq's threads, and may outlast the socket.
struct SendLimit::Shared {
  Descriptor room{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  std::atomic<std::size_t> bytes = 0;
};

struct SendLimit::Queue {
  std::shared_ptr<Shared> shared;
  std::atomic<std::size_t> frames = 0;
  std::atomic<std::size_t> bytes = 0;
  std::atomic<bool> awaits_room = false;
};

/// A frame that libzmq has.
class SendLimit::Loan {
 public:
  Loan(zmq::message_t frame, std::shared_ptr<Queue> queue) : frame_(std::move(frame)), queue_(std::move(queue)) {
    constexpr std::size_t overhead = 320;  // This, libzmq's records of it, and the allocator's.
    const std::size_t bytes = frame_.size() + overhead;
    ++queue_->frames;
    queue_->bytes += bytes;
    queue_->shared->bytes += bytes;
    bytes_ = bytes;
  }

  ~Loan() {
    const std::size_t bytes = bytes_;
    queue_->shared->bytes -= bytes;
    const bool has_few_bytes = (queue_->bytes -= bytes) <= max_bytes / 2;
    if (--queue_->frames <= max_frames / 2 && has_few_bytes && queue_->awaits_room.exchange(false))
      eventfd_write(queue_->shared->room.get(), 1);
  }

  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  zmq::message_t& frame() { return frame_; }

 private:
  zmq::message_t frame_;
  std::shared_ptr<Queue> queue_;

  // Written last and read first, which orders the hand-over to libzmq's I/O thread where ThreadSanitizer can see it.
  std::atomic<std::size_t> bytes_;
};

SendLimit::SendLimit(Poller& poller, std::function<void()> on_room)
    : poller_(poller), shared_(std::make_shared<Shared>()) {
  poller_.watch(shared_->room.get(), [this, on_room = std::move(on_room)] {
    if (eventfd_t count = 0; eventfd_read(shared_->room.get(), &count) == 0) on_room();
    return false;
  });
}

SendLimit::~SendLimit() { poller_.forget(shared_->room.get()); }

bool SendLimit::admit(std::string_view routing_id, std::size_t size, bool in_burst) {
  if (queues_.size() >= prune_at_) {  // Nothing says which ids have gone.
    std::erase_if(queues_, [](const auto& each) { return each.second->frames == 0; });
    prune_at_ = (2 * queues_.size()) + 64;
  }
  std::shared_ptr<Queue>& queue = queues_[std::string(routing_id)];
  if (!queue) queue = std::make_shared<Queue>(shared_);
  admitted_ = queue;
  const auto has_room = [&] {
    const std::size_t total = shared_->bytes;
    if (total + size > max_total_bytes)
      return queue->frames == 0 && (size <= wire::max_frame_size(0) || total < max_total_bytes / 2);
    return in_burst ? queue->bytes < max_bytes_in_a_burst : queue->frames < max_frames && queue->bytes < max_bytes;
  };
  if (has_room()) return true;
  queue->awaits_room = true;
  return has_room();  // It may have emptied before the flag was set.
}

void SendLimit::charge(zmq::message_t& frame) {
  const std::size_t size = frame.size();
  auto loan = std::make_unique<Loan>(std::exchange(frame, {}), std::move(admitted_));
  const auto give_back = [](void* /*data*/, void* lent) { std::unique_ptr<Loan>(static_cast<Loan*>(lent)).reset(); };
  frame.rebuild(loan->frame().data(), size, give_back, loan.get());
  std::ignore = loan.release();
}

}  // namespace askbus::net
