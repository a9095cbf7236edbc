#pragma once

#include <mutex>

#include "actor/cell.hpp"
#include "groups/missed_mail.hpp"

namespace askbus::detail {

/// The publications that wait for a subscriber that would rather lose the oldest than slow anybody. They stay here,
/// where they can be dropped, and the inbox has a job in place of each. Any thread may call it.
class LossyQueue : public std::enable_shared_from_this<LossyQueue> {
 public:
  explicit LossyQueue(std::shared_ptr<Cell> cell) : cell_(std::move(cell)) {}

  void post(std::unique_ptr<Mail> mail);

 private:
  void drop_oldest(IntrusiveQueue<Mail>& dropped);
  void hand_over_next();

  const std::shared_ptr<Cell> cell_;

  std::mutex mutex_;  // Guards the rest.
  IntrusiveQueue<Mail> mails_;
  std::size_t entries_ = 0;
  std::size_t messages_ = 0;
  std::size_t bytes_ = 0;
  std::size_t jobs_ = 0;  // Never fewer than there are entries.
  MissedCounts missed_;
};

}  // namespace askbus::detail
