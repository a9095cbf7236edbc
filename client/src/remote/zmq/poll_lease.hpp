#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <mutex>

#include "ask/current_turn.hpp"
#include "exec/this_thread.hpp"
#include "net/poller.hpp"
#include "remote/ring/bell_post.hpp"

namespace askbus::detail {

/// The right to go round an env's poll loop. While traffic is dense, a thread that has run out of work borrows it, so
/// that a message and its answer stay on one thread and nobody is woken. While it is sparse, a thread borrows it to
/// send what it has posted, or to read the link that has woken it. Any thread may call it.
class PollLease final : public IdleHook, public net::Poller::Sleepers {
 public:
  /// Called with the lease held. Neither may block or run user code.
  class Owner {
   public:
    virtual ~Owner() = default;

    /// The borrower may not come back, and then the loop's own thread must notice.
    virtual Round go_round_borrowed(TimePoint now) = 0;

    /// For a borrower that will not come back.
    virtual void go_round_once(std::span<const int> bells, TimePoint now) = 0;

    /// Has the loop's own thread go round at once.
    virtual void take_back() = 0;
  };

  /// Goes round once, unless another thread is doing so.
  Round poll(TimePoint now, Caller caller) noexcept override {
    if (owner_.get() == nullptr || !may_borrow(now)) return Round::none;
    if (caller != Caller::idle_worker) end_watch();
    Round round = Round::none;
    borrow([&](Owner& owner) {
      if (handed_back_) handed_back_ = false;
      polled_at_.set(now);
      round = owner.go_round_borrowed(now);
    });
    return round;
  }

  Sentry* take_sentry(Caller caller) override {
    const TimePoint now = std::chrono::steady_clock::now();
    // Sockets ring even while another thread is polling them.
    const bool is_polled = !handed_back_ && now - polled_at_.get() < 2 * longest_absence;
    if (!has_posts_ || is_polled || !may_borrow(now)) return nullptr;
    Post& post = caller == Caller::other ? *callers_post_ : *workers_post_;
    return post.place.take() ? &post : nullptr;
  }

  void note_post() const {
    if (has_rings_.get()) this_thread().idle.note_nearby_mail();
  }

  /// In place of waking the loop. Returns whether this thread will call send_posted().
  bool send_later() {
    ThisThread& thread = this_thread();
    if (thread.sends_for != this || !thread.runs_user_code) return false;
    // A stream of messages is better left to the loop, which gathers them into frames.
    constexpr Duration dense = std::chrono::microseconds(20);
    const TimePoint now = std::chrono::steady_clock::now();
    return thread.has_posted = thread.has_posted || (now - sent_at_.get() >= dense && may_borrow(now));
  }

  void wake_loop() override { wake_(); }

  void send_posted() noexcept override {
    go_round_once({});
    sent_at_.set(std::chrono::steady_clock::now());
  }

  // If the loop's own thread holds it, that reads the flag next. If another borrower does, the loop is served.
  void leave() override {
    handed_back_ = true;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && owner_.get() != nullptr) owner_.get()->take_back();
  }

  // The rest is for the loop.

  /// Before any other call. Any thread may call `wake`, for as long as this lasts.
  void wake_with(std::function<void()> wake) { wake_ = std::move(wake); }

  // A thread in get() comes first, since the mail is likely to be its answer.
  void add(int bell) override {
    for (std::optional<Post>* const post : {&callers_post_, &workers_post_}) {
      if (!*post) post->emplace(*this);
      (*post)->place.add(bell);
    }
    has_posts_ = true;
  }

  void remove(int bell) override {
    for (const std::optional<Post>* const post : {&callers_post_, &workers_post_}) {
      if (*post) (*post)->place.remove(bell);
    }
  }

  /// Before the first offer().
  void take_as_own_thread() { own_thread_ = gettid(); }

  /// `wait` must return soon after the last borrowed round.
  template <class Wait>
  void stand_by(const Wait& wait) {
    watches_workers_ = true;  // If others borrow it too, the next of them says so.
    wait();
    end_watch();
  }

  /// Waits for the borrower's round to end.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock(mutex_); }

  /// While it is held. With null, it cannot be borrowed.
  void offer(Owner* owner, bool has_rings = false) {
    if (has_rings_.get() != has_rings) has_rings_.set(has_rings);
    if (owner_.get() != owner) owner_.set(owner);
  }

  /// Whether any has woken a thread that could not go round. The loop has not heard them.
  bool take_unanswered_bells() { return has_unanswered_bells_ && has_unanswered_bells_.exchange(false); }

  [[nodiscard]] bool handed_back() const { return handed_back_; }

 private:
  struct Post final : Sentry {
    explicit Post(PollLease& its_lease) : lease(its_lease) {}

    void sleep() override { count = place.sleep(rung); }
    void serve() override {
      if (count > 0) lease.go_round_once(std::span(rung).first(count));
    }
    void give_back() override { place.give_back(); }
    void interrupt() override { place.interrupt(); }

    PollLease& lease;
    BellPost place;
    BellPost::Bells rung{};
    std::size_t count = 0;
  };

  // Nobody could go on from half a round, so it never throws.
  template <class Function>
  // NOLINTNEXTLINE(bugprone-exception-escape): as on the loop's own thread, that ends the process
  bool borrow(const Function& function) noexcept {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || owner_.get() == nullptr) return false;
    ThisThread& thread = this_thread();
    const Scoped in_no_turn(current_turn(), {});
    const Scoped with_no_spares(thread.spares, nullptr);
    const Scoped never_blocking(thread.may_block, false);
    const Scoped as_the_loop(thread.runs_user_code, false);
    function(*owner_.get());
    return true;
  }

  // Whoever has the lease may be past the place where this thread's news is.
  void go_round_once(std::span<const int> bells) {
    if (borrow([&](Owner& owner) { owner.go_round_once(bells, std::chrono::steady_clock::now()); })) return;
    if (!bells.empty()) has_unanswered_bells_ = true;
    wake_();
  }

  // Heartbeats wait for whoever has the lease, so a thread of the user's must be as sure of a core as the loop's own.
  [[nodiscard]] bool may_borrow(TimePoint now) const {
    return this_thread().pool != nullptr || is_scheduled_like_the_loop(now);
  }

  [[nodiscard]] bool is_scheduled_like_the_loop(TimePoint now) const {
    thread_local constinit TimePoint checked;
    thread_local constinit pid_t compared_with = 0;
    thread_local constinit bool alike = false;
    const pid_t loop = own_thread_;
    if (std::exchange(compared_with, loop) == loop && now - checked < std::chrono::milliseconds(1)) return alike;
    checked = now;
    return alike = sched_getscheduler(0) == sched_getscheduler(loop) &&
                   getpriority(PRIO_PROCESS, 0) == getpriority(PRIO_PROCESS, static_cast<id_t>(loop));
  }

  void end_watch() {
    if (watches_workers_ && watches_workers_.exchange(false)) on_watch_ended();
  }

  std::mutex mutex_;
  RelaxedAtomic<Owner*> owner_;
  std::atomic<bool> handed_back_ = false;
  std::atomic<pid_t> own_thread_ = 0;
  std::function<void()> wake_;
  RelaxedAtomic<TimePoint> sent_at_;
  RelaxedAtomic<TimePoint> polled_at_;
  std::optional<Post> callers_post_;  // Both are there once there has been a bell.
  std::optional<Post> workers_post_;
  std::atomic<bool> has_posts_ = false;
  RelaxedAtomic<bool> has_rings_;
  std::atomic<bool> has_unanswered_bells_ = false;
};

}  // namespace askbus::detail
