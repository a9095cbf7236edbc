#pragma once

#include <atomic>
#include <memory>

namespace askbus::detail {

/// How many of something are in use, to be held against a limit. It must outlast them. Any thread may call it.
class UsageCount {
  struct Release {
    void operator()(UsageCount* owner) const { --owner->count_; }
  };

 public:
  using Use = std::unique_ptr<UsageCount, Release>;

  [[nodiscard]] Use add() {
    ++count_;
    return Use(this);
  }
  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace askbus::detail
