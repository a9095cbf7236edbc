#include "groups/lossy_queue.hpp"

#include "actor/actor_cell.hpp"

namespace askbus::detail {

void LossyQueue::post(std::unique_ptr<Mail> mail) {
  IntrusiveQueue<Mail> dropped;  // Outlives the lock.
  std::unique_lock lock(mutex_);
  ++entries_;
  messages_ += mail->count;
  bytes_ += mail->bytes;
  mails_.push(std::move(mail));

  // Half, so that its jobs never make the inbox full for those who send to it.
  const QueueLimit& limit = cell_->runtime().options().inbox_limit;
  while (messages_ > 1 && fraction_of(limit, messages_, bytes_) > 0.5) drop_oldest(dropped);
  if (jobs_ >= entries_) return;
  ++jobs_;
  lock.unlock();
  cell_->post_in_order(make_job([self = shared_from_this()] { self->hand_over_next(); }));
}

void LossyQueue::drop_oldest(IntrusiveQueue<Mail>& dropped) {
  Mail& oldest = mails_.front();
  missed_.add({.topic = oldest.context.origin->topic, .count = 1});
  --messages_;
  bytes_ -= oldest.bytes;
  if (oldest.count > 1) {
    oldest.pop();
    bytes_ += oldest.bytes;
  } else {
    --entries_;
    dropped.push(mails_.pop());
  }
}

// In the endpoint's turn.
void LossyQueue::hand_over_next() {
  Stash& ahead = ActorCell::of(*cell_).life.extras().stash;
  const std::scoped_lock lock(mutex_);
  --jobs_;
  if (mails_.empty()) return;
  for (IntrusiveQueue<Mail> notices = missed_.take(); !notices.empty();) ahead.put_next(notices.pop());
  --entries_;
  messages_ -= mails_.front().count;
  bytes_ -= mails_.front().bytes;
  ahead.put_next(mails_.pop());
}

}  // namespace askbus::detail
