#include "event_loop.hpp"

#include "exec/this_thread.hpp"
#include "package.hpp"

namespace askbus::python {
namespace {

using detail::this_thread;
using std::chrono::steady_clock;

/// How long the loop's other work may have to wait: for a batch that keeps growing, and for a spin.
constexpr Duration longest_run = std::chrono::microseconds(200);
constexpr Duration longest_spin = std::chrono::microseconds(25);

constinit EventLoop* last_used = nullptr;  // The GIL guards it.
thread_local constinit EventLoop* at_work = nullptr;

}  // namespace

TimePoint coarse_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return TimePoint(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
}

EventLoop::~EventLoop() {
  if (last_used == this) last_used = nullptr;
}

EventLoop& EventLoop::current() {
  const py::object loop = call(package().get_running_loop);
  if (last_used != nullptr && last_used->loop_.is(loop)) return *last_used;
  return *(last_used = call(package().loop_for, loop).cast<EventLoop*>());
}

EventLoop& EventLoop::running() { return *at_work; }

void EventLoop::attach(py::object loop, py::object ready, py::object done) {
  loop_ = std::move(loop);
  ready_ = std::move(ready);
  done_ = std::move(done);
}

void EventLoop::run() {
  const detail::Scoped here(at_work, this);
  if (std::exchange(has_slept_, false)) this_thread().idle.woke();
  ran_at_ = coarse_now();
  if (!executor_->has_work() && !spin()) {
    has_slept_ = true;
    return executor_->sleep_if_idle();
  }
  for (const TimePoint until = steady_clock::now() + longest_run; executor_->has_work();) {
    run_batch();
    if (fatal_ || steady_clock::now() >= until) break;
  }
  leave_task();
  if (fatal_) throw py::error_already_set(*std::exchange(fatal_, std::nullopt));
}

void EventLoop::run_batch() {
  executor_->take(batch_);
  for (std::shared_ptr<detail::Runnable>& each : batch_) {
    try {
      if (each->run()) {
        executor_->execute(std::move(each));
        if (detail::IdleHook* const idle = hook()) this_thread().idle.between_turns(*idle);
      }
    } catch (py::error_already_set& thrown) {
      is_ordinary(thrown) ? thrown.discard_as_unraisable("askbus") : pass_on_if_fatal(thrown);
    }
    each = nullptr;
  }
  batch_.clear();
}

// Returns whether to stay awake. Between two calls the loop looks at its other descriptors.
bool EventLoop::spin() {
  detail::IdleHook* const idle = hook();
  if (idle == nullptr) return false;
  const bool has_other_work = py::len(ready_) > 0;
  const TimePoint until = steady_clock::now() + longest_spin;
  bool has_polled = false;
  bool stays = false;
  const auto spin_once = [&] {
    stays = this_thread().idle.spin(*idle, detail::IdleHook::Caller::other, [&] {
      const bool is_over = std::exchange(has_polled, true) && (has_other_work || steady_clock::now() >= until);
      return is_over || executor_->has_work();
    });
  };
  has_other_work ? spin_once() : without_gil(spin_once);
  if (stays && !executor_->has_work()) this_thread().idle.go_on();
  return stays;
}

void EventLoop::serve(const std::shared_ptr<detail::Runtime>& runtime) {
  if (runtime_ == runtime) return;
  if (detail::IdleHook* const idle = hook()) idle->leave();
  runtime_ = runtime;
}

void EventLoop::pass_on_if_fatal(const py::error_already_set& thrown) {
  if (!is_ordinary(thrown)) fatal_.emplace(thrown);
}

py::object EventLoop::go_on() {
  constexpr unsigned calls_between_looks = 64;
  if (++calls_ % calls_between_looks != 0) return done_;
  const TimePoint now = coarse_now();
  return std::exchange(ran_at_, now) == now ? done_ : call(self().attr("pause"));
}

// asyncio's two are called from here, as an interrupt between them and a Python frame would stop the whole loop.
void EventLoop::enter_task() {
  if (runner_) return;
  py::object runner = call(package().runner, loop_);
  task_ = runner.attr("task");
  call(package().enter_task, loop_, task_);
  runner_ = std::move(runner);
  task_references_ = task_.ref_count();
}

py::object EventLoop::leave_task() {
  py::object runner = std::move(runner_);
  if (runner) call(package().leave_task, loop_, py::object(std::move(task_)));
  return runner;
}

void EventLoop::leave_task_if_known() {
  if (runner_ && (task_.ref_count() != task_references_ || py::bool_(call_method(package().cancelling, task_))))
    leave_task();
}

void bind_event_loop(py::module_& module) {
  py::class_<EventLoop>(module, "EventLoop")
      .def(py::init())
      .def("attach", &EventLoop::attach)
      .def("run", &EventLoop::run)
      .def("go_on", &EventLoop::go_on)
      .def("fileno", [](const EventLoop& loop) { return loop.executor()->descriptor(); });
}

}  // namespace askbus::python
