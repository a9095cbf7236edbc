#include "net/io_thread.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <string_view>
#include <utility>

namespace askbus::net {
namespace {

// A frame that is never sent is freed by another thread.
bool on_io_thread() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return std::string_view(name.data()).starts_with("ZMQbg/IO/");
}

bool change_policy(pid_t thread, int from, int to) {
  const sched_param no_priority{};
  return sched_getscheduler(thread) == from && sched_setscheduler(thread, to, &no_priority) == 0;
}

}  // namespace

void IoThread::mark(zmq::message_t& frame) {
  struct Marked {
    zmq::message_t frame;
    IoThread& owner;
  };
  const auto release = [](void* /*data*/, void* hint) {
    const std::unique_ptr<Marked> marked(static_cast<Marked*>(hint));
    if (on_io_thread()) marked->owner.id_ = gettid();
  };
  auto marked = std::make_unique<Marked>(Marked{std::exchange(frame, {}), *this});
  frame.rebuild(marked->frame.data(), marked->frame.size(), release, marked.get());
  std::ignore = marked.release();
}

zmq::message_t IoThread::parking_frame() {
  const auto park = [](void* /*data*/, void* hint) {
    IoThread& self = *static_cast<IoThread*>(hint);
    for (bool stays = on_io_thread(); stays; stays = self.kept_parked_) {
      self.parking_ = Parking::parked;
      self.kept_parked_.wait(true);
      self.parking_ = Parking::soon;  // Before it looks again, since whoever has just seen it parked counts on that.
    }
    self.parking_ = Parking::no;
  };
  zmq::message_t frame(this, 0, park, this);
  parking_ = Parking::soon;
  return frame;
}

void IoThread::keep_parked(bool keeps) {
  kept_parked_ = keeps;
  if (!keeps) kept_parked_.notify_one();
}

void IoThread::wait_its_turn(bool waits) {
  if (id_ == 0 || std::exchange(waits_, waits) == waits) return;
  if (waits) {
    policy_changed_ = change_policy(id_, SCHED_OTHER, SCHED_BATCH);
  } else if (policy_changed_) {
    change_policy(id_, SCHED_BATCH, SCHED_OTHER);
  }
}

}  // namespace askbus::net
