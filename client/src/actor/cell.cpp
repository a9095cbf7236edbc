#include "actor/cell.hpp"

#include "actor/queued_job.hpp"
#include "ask/backpressure.hpp"

namespace askbus::detail {

void Cell::start(std::shared_ptr<Executor> executor) {
  executor_ = std::move(executor);
  self_ = share();
  schedule_if({.schedule = true});
}

// It owns itself meanwhile, so the executor's pointer need not count.
bool Cell::schedule_if(Inbox::Admission admission) {
  if (admission.schedule) executor_->execute({std::shared_ptr<void>(), this});
  return admission.taken;
}

bool Cell::may_await_mail() const { return settings.reentrant && !inbox.busy() && pressure().hard_load < 0.5; }

Inbox::Admission Cell::post(std::unique_ptr<Mail>& mail, Limit limit, bool unless_ending) {
  stamps.stamp(*mail, runtime().engine());
  const Inbox::Admission admission = inbox.post(mail, limit, unless_ending);
  schedule_if(admission);
  return admission;
}

bool Cell::post(std::unique_ptr<Job>& job, Inbox::Lane lane) { return schedule_if(inbox.post(job, lane)); }

void Cell::post_in_order(std::unique_ptr<Job> job) {
  std::unique_ptr<Mail> mail = std::make_unique<QueuedJob>(std::move(job));
  post(mail, Limit::none);
}

// One that is too late is dropped on the pool, since users' destructors must not run on the poll loop.
void Cell::post_callback(std::unique_ptr<Job> job) {
  if (!post(job, Inbox::Lane::callbacks)) run_on(*runtime().engine().pool(), [dropped = std::move(job)] {});
}

bool Cell::submit(std::unique_ptr<Job> job, std::size_t bytes) {
  std::unique_ptr<Mail> mail = std::make_unique<QueuedJob>(std::move(job));
  mail->bytes = static_cast<std::uint32_t>(bytes);
  const Inbox::Admission admission = post(mail, Limit::hard);
  if (admission.crowded) slow_down_for(share(), fraction_of(runtime().options().inbox_limit, 1, bytes));
  return admission.taken;
}

}  // namespace askbus::detail
