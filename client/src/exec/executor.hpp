#pragma once

#include <askbus/detail/job.hpp>

#include <memory>
#include <span>

namespace askbus::detail {

class Runnable {
 public:
  virtual ~Runnable() = default;

  /// Runs one bounded turn, and returns whether it wants another.
  virtual bool run() = 0;
};

/// Any thread may call it.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void execute(std::shared_ptr<Runnable> work) = 0;

  /// Leaves them null.
  virtual void execute_all(std::span<std::shared_ptr<Runnable>> works) {
    for (std::shared_ptr<Runnable>& work : works) execute(std::move(work));
  }
};

/// Runs jobs one at a time, in turns that it takes on some Executor. Any thread may post.
class SerialExecutor : public Runnable {
 public:
  /// Never refused, and never waits.
  virtual void post_callback(std::unique_ptr<Job> job) = 0;

  /// Slows a caller that floods it. Returns false at the hard limit.
  virtual bool submit(std::unique_ptr<Job> job, std::size_t bytes) = 0;

  /// For Job::generation, in its own turn. It changes when the jobs that are still to come have lost their purpose.
  [[nodiscard]] virtual std::uint32_t generation() const = 0;
};

/// Has `executor` call `function` once.
template <class Function>
void run_on(Executor& executor, Function function) {
  class Once final : public Runnable {
   public:
    explicit Once(Function&& function) : function_(std::move(function)) {}
    bool run() override {
      function_();
      return false;
    }

   private:
    Function function_;
  };
  executor.execute(std::allocate_shared<Once>(PoolAllocator<char>(), std::move(function)));
}

}  // namespace askbus::detail
