#pragma once

#include <vector>

#include "exec/executor.hpp"
#include "exec/this_thread.hpp"

namespace askbus::detail {

/// Around the making of many small pieces of work for the pool, by a thread that does not wait meanwhile. They are
/// handed over together at the end. A worker that began sooner would fight this thread for its core or its cache lines.
class WorkBatch {
 public:
  explicit WorkBatch(Executor& pool) : pool_(pool), outer_(std::exchange(this_thread().work_batch, this)) {}
  ~WorkBatch() {
    this_thread().work_batch = outer_;
    if (!work_.empty()) pool_.execute_all(work_);
  }
  WorkBatch(const WorkBatch&) = delete;
  WorkBatch& operator=(const WorkBatch&) = delete;

  /// Returns false, and leaves `work`, if this thread has no batch for `pool`.
  static bool take(const Executor& pool, std::shared_ptr<Runnable>& work) {
    WorkBatch* const batch = this_thread().work_batch;
    if (batch == nullptr || &batch->pool_ != &pool) return false;
    batch->work_.push_back(std::move(work));
    return true;
  }

 private:
  Executor& pool_;
  WorkBatch* const outer_;
  std::vector<std::shared_ptr<Runnable>, PoolAllocator<std::shared_ptr<Runnable>>> work_;
};

}  // namespace askbus::detail
