#pragma once

#include <askbus/detail/block_pool.hpp>
#include <askbus/detail/intrusive_queue.hpp>

#include <cstdint>

namespace askbus::detail {

/// Something to run once. Unlike a std::function, it may hold what cannot be copied.
class Job : public QueueNode<Job>, public Pooled {
 public:
  virtual ~Job() = default;
  virtual void run() = 0;

  /// A SerialExecutor drops the job unless this is its own generation, or 0.
  std::uint32_t generation = 0;
};

template <class Function>
std::unique_ptr<Job> make_job(Function function) {
  class FunctionJob final : public Job {
   public:
    explicit FunctionJob(Function&& function) : function_(std::move(function)) {}
    void run() override { function_(); }

   private:
    Function function_;
  };
  return std::make_unique<FunctionJob>(std::move(function));
}

}  // namespace askbus::detail
