#include "remote/zmq/poll_loop.hpp"

#include <climits>
#include <thread>

#include "remote/zmq/lease_timer.hpp"
#include "remote/zmq/socket_shortcuts.hpp"
#include "thread.hpp"

namespace askbus::detail {
namespace {

TimePoint clock_now() { return std::chrono::steady_clock::now(); }

std::string address_to_advertise(const std::string& wanted, const net::IpAddress& bound) {
  HostPort address = wanted.empty() ? bound.numeric : HostPort::parse(wanted);
  if (address.port == 0) address.port = bound.numeric.port;
  if (wanted.empty() && bound.wildcard) {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    address.host = name.data();
  }
  return address.to_string();
}

std::shared_ptr<net::EventLoop> make_loop(Runtime& runtime, PollLease& lease) {
  auto loop = std::make_shared<net::EventLoop>(runtime.log(), runtime.options().keys, runtime.options().spin);
  // Before there is a socket, since a new one may wake an idle worker at once.
  lease.wake_with([weak = std::weak_ptr(loop)] {
    if (const auto alive = weak.lock()) alive->poller.wake();
  });
  loop->poller.give_way_to(lease);
  return loop;
}

class ZmqPollLoop final : public PollLoop, PollLease::Owner {
 public:
  ZmqPollLoop(const std::shared_ptr<Runtime>& runtime, std::shared_ptr<const Mounts> mounts,
              std::shared_ptr<PollLease> lease)
      : lease_(std::move(lease)),
        loop_(make_loop(*runtime, *lease_)),
        driver_(*runtime, *loop_),
        rings_(*loop_, [this](const wire::Frame& frame) { driver_.record(frame); }),
        sessions_(runtime, std::move(mounts), driver_, &shortcuts_, [weak = std::weak_ptr(loop_), lease = lease_] {
          lease->note_post();
          const auto loop = weak.lock();
          if (loop && !(loop->poller.is_asleep() && lease->send_later())) loop->poller.wake();
        }) {
    loop_->poller.watch(alarm_.descriptor(), [this] {
      alarm_.cancel();
      planned_ = never;  // If it is a borrower that has heard it, the old plan is unknown.
      return false;
    });
    driver_.report_to(sessions_);
    rings_.report_to(sessions_);
    runtime->counters().links = [meter = loop_->shared_meter] { return meter->read(); };
    if (const net::Listener* listener = driver_.listener())
      runtime->set_advertised_address(address_to_advertise(runtime->options().advertise, listener->address()));
  }

  [[nodiscard]] std::shared_ptr<Transport> transport() const override { return sessions_.transport(); }
  [[nodiscard]] std::string address() const override {
    return driver_.listener() != nullptr ? driver_.listener()->address().numeric.to_string() : "";
  }

  void start(std::shared_ptr<Pending> registered) override {
    sessions_.when_registered(std::move(registered), clock_now());
    thread_ = start_thread([this](const std::stop_token& stop) { run(stop); });
  }

 private:
  using Round = PollLease::Round;

  /// While rings are busy. Asking the kernel about the sockets takes longer than a frame does through a ring.
  static constexpr Duration between_socket_rounds = std::chrono::microseconds(10);

  void run(const std::stop_token& stop) {
    this_thread() = {.may_block = false, .runs_user_code = false};
    const std::stop_callback wake(stop, [this] { loop_->poller.wake(); });
    lease_->take_as_own_thread();
    std::unique_lock held = lease_->hold();

    while (!stop.stop_requested()) {
      const TimePoint next = planned_ = go_round();
      if (sessions_.closed()) break;
      counts_on_bells_ = !is_borrowed(clock_now());
      const bool more = !counts_on_bells_ || !rings_.sleep() || loop_->poller.has_more();
      held.unlock();
      const TimePoint now = clock_now();
      if (is_borrowed(now)) {
        loop_->io_thread.wait_its_turn(true);
        lease_->stand_by([this] { lease_timer_.wait(); });
      } else if (next <= now) {
        std::this_thread::yield();  // To the senders who are filling a frame.
      } else if (!more) {
        loop_->poller.sleep(next, [this](TimePoint at) { return is_borrowed(at); });
      }
      held = lease_->hold();
    }
    lease_->offer(nullptr);
    rings_.close();
    driver_.close();
  }

  [[nodiscard]] bool is_borrowed(TimePoint now) const { return lease_timer_.is_on(now) && !lease_->handed_back(); }

  /// Returns when to go round next.
  TimePoint go_round() {
    if (lease_->take_unanswered_bells()) loop_->poller.revisit_all_that_give_way();
    driver_.poll(clock_now());
    return serve_rings_and_sessions(clock_now());
  }

  TimePoint serve_rings_and_sessions(TimePoint now) {
    rings_.poll(now);
    const TimePoint next_work = sessions_.work(now);
    lease_->offer(loop_->meter.up.get() > 0 && !sessions_.closed() ? this : nullptr, !rings_.empty());
    return std::min(next_work, driver_.next_poll());
  }

  Round go_round_borrowed(TimePoint now) override {
    const auto frames = [this] { return loop_->meter.frames_received.get() + loop_->meter.frames_sent.get(); };
    const std::uint64_t before = frames();
    lease_timer_.extend(now);
    const bool has_sockets_too = now >= next_socket_round_ || !rings_.is_busy(now) || loop_->poller.has_more();
    if (has_sockets_too) next_socket_round_ = now + between_socket_rounds;
    TimePoint next = has_sockets_too ? go_round() : serve_rings_and_sessions(now);
    // It has left a frame open, most likely for this very thread.
    if (sessions_.is_filling()) next = serve_rings_and_sessions(clock_now());
    if (loop_->poller.has_more()) next = go_round();  // libzmq wants a socket read after every send.
    // This thread may take a bell that was to wake the loop's own, and leaves the rings without.
    const bool spoils_bells = !rings_.empty() && std::exchange(counts_on_bells_, false);
    if (next < planned_ || spoils_bells || loop_->poller.has_more() || sessions_.closed()) {
      planned_ = {};
      loop_->poller.wake();
    }
    return frames() == before ? Round::idle : Round::busy;
  }

  void go_round_once(std::span<const int> bells, TimePoint now) override {
    for (const int bell : bells) {
      if (!rings_.answer_bell(bell)) loop_->poller.revisit(bell);
    }
    TimePoint next = loop_->poller.has_more() ? go_round() : serve_rings_and_sessions(now);
    if (loop_->poller.has_more()) next = go_round();  // libzmq wants a socket read after every send.
    if (next <= now || !rings_.sleep() || loop_->poller.has_more() || sessions_.closed()) {
      loop_->poller.wake();
    } else if (next < planned_) {
      alarm_.expire_at(planned_ = next);
    }
  }

  void take_back() override {
    lease_timer_.end();
    loop_->poller.wake();
  }

  const std::shared_ptr<PollLease> lease_;
  std::shared_ptr<net::EventLoop> loop_;  // Shared only so that a late wake-up finds it whole or gone.
  ZmqDriver driver_;
  RingDriver rings_;
  SocketShortcuts shortcuts_{*loop_, driver_, rings_};
  bool counts_on_bells_ = false;  // The loop's own thread does, to end its sleep.
  net::Timer alarm_;              // For a borrower to end that sleep sooner than was planned, and not at once.
  TimePoint planned_;             // When the loop's own thread will go round next, at the latest.
  TimePoint next_socket_round_;
  LeaseTimer lease_timer_;
  SessionManager sessions_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<PollLoop> PollLoop::make(const std::shared_ptr<Runtime>& runtime, std::shared_ptr<const Mounts> mounts,
                                         std::shared_ptr<PollLease> lease) {
  return std::make_unique<ZmqPollLoop>(runtime, std::move(mounts), std::move(lease));
}

}  // namespace askbus::detail
