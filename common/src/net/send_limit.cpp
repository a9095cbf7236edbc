#include "net/send_limit.hpp"

#include <sys/eventfd.h>

#include <atomic>
#include <utility>

namespace askbus::net {

// Loans use these two on libzmq's threads, and may outlast the socket.
struct SendLimit::Shared {
  Descriptor room{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  std::atomic<std::size_t> extra = 0;
};

struct SendLimit::Queue {
  std::shared_ptr<Shared> shared;
  std::atomic<std::size_t> frames = 0;
  std::atomic<std::size_t> extra = 0;
  std::atomic<bool> awaits_room = false;
};

/// A frame that libzmq has.
class SendLimit::Loan {
 public:
  Loan(zmq::message_t frame, std::shared_ptr<Queue> queue) : frame_(std::move(frame)), queue_(std::move(queue)) {
    constexpr std::size_t overhead = 320;  // This, libzmq's records of it, and the allocator's.
    const std::size_t extra = queue_->frames++ < max_frames ? 0 : frame_.size() + overhead;
    queue_->extra += extra;
    queue_->shared->extra += extra;
    extra_ = extra;
  }

  ~Loan() {
    const std::size_t extra = extra_;
    queue_->extra -= extra;
    queue_->shared->extra -= extra;
    if (--queue_->frames <= max_frames / 2 && queue_->awaits_room.exchange(false))
      eventfd_write(queue_->shared->room.get(), 1);
  }

  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  zmq::message_t& frame() { return frame_; }

 private:
  zmq::message_t frame_;
  std::shared_ptr<Queue> queue_;

  // Written last and read first, which orders the hand-over to libzmq's I/O thread where ThreadSanitizer can see it.
  std::atomic<std::size_t> extra_;
};

SendLimit::SendLimit(Poller& poller, std::function<void()> on_room)
    : poller_(poller), shared_(std::make_shared<Shared>()) {
  poller_.watch(shared_->room.get(), [this, on_room = std::move(on_room)] {
    if (eventfd_t count = 0; eventfd_read(shared_->room.get(), &count) == 0) on_room();
    return false;
  });
}

SendLimit::~SendLimit() { poller_.forget(shared_->room.get()); }

bool SendLimit::admit(std::string_view routing_id, bool in_burst) {
  if (queues_.size() >= prune_at_) {  // Nothing says which ids have gone.
    std::erase_if(queues_, [](const auto& each) { return each.second->frames == 0; });
    prune_at_ = (2 * queues_.size()) + 64;
  }
  std::shared_ptr<Queue>& queue = queues_[std::string(routing_id)];
  if (!queue) queue = std::make_shared<Queue>(shared_);
  admitted_ = queue;
  if (queue->frames < max_frames) return true;
  if (in_burst && queue->extra < max_extra && shared_->extra < max_total_extra) return true;
  queue->awaits_room = true;
  return queue->frames < max_frames;  // It may have emptied before the flag was set.
}

void SendLimit::charge(zmq::message_t& frame) {
  const std::size_t size = frame.size();
  auto loan = std::make_unique<Loan>(std::exchange(frame, {}), std::move(admitted_));
  const auto give_back = [](void* /*data*/, void* lent) { std::unique_ptr<Loan>(static_cast<Loan*>(lent)).reset(); };
  frame.rebuild(loan->frame().data(), size, give_back, loan.get());
  std::ignore = loan.release();
}

}  // namespace askbus::net
