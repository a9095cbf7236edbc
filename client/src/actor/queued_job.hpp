#pragma once

#include <askbus/detail/job.hpp>
#include <askbus/detail/mail.hpp>

namespace askbus::detail {

/// A job that keeps its place among the mail: a Terminated, a timer's tick, a network event. Never a dead letter.
class QueuedJob final : public Mail {
 public:
  static constexpr Type type{.name = "askbus.QueuedJob"};

  explicit QueuedJob(std::unique_ptr<Job> job) : job_(std::move(job)) {}
  Payload front() override { return {.name = type.name, .type = &type, .object = job_.get()}; }

 private:
  std::unique_ptr<Job> job_;
};

}  // namespace askbus::detail
