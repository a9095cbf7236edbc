#pragma once

#include <askbus/time.hpp>

#include <atomic>
#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "net/descriptor.hpp"
#include "relaxed_atomic.hpp"
#include "spin_policy.hpp"

namespace askbus::net {

/// Waits for ZeroMQ sockets with epoll, whose cost, unlike zmq_poll's, does not grow with their number.
/// Any thread may call wake(), and one sleep(). The rest is for one thread at a time, which may be another.
class Poller {
 public:
  /// Reads from a socket, and returns whether there may be more. It must not forget its own descriptor.
  using Read = std::function<bool()>;

  /// Other epoll sets, whose sleepers get the events of some descriptors first. add() may throw.
  class Sleepers {
   public:
    virtual ~Sleepers() = default;
    virtual void add(int descriptor) = 0;
    virtual void remove(int descriptor) = 0;
  };

  /// sleep() tells `on_wait` whether it is spinning, or about to block.
  Poller(bool spins, std::function<void(bool spinning)> on_wait);

  /// Before any watch().
  void give_way_to(Sleepers& sleepers) { sleepers_ = &sleepers; }

  /// With `gives_way`, an event that wakes one of the Sleepers does not show here, so that one must revisit().
  void watch(int descriptor, Read read, bool gives_way = false);
  void forget(int descriptor);

  /// While it is muted, the descriptor wakes nobody.
  void mute(int descriptor, bool muted);

  /// Sets what read() does last.
  void after_each_read(std::function<void()> action) { after_read_ = std::move(action); }

  /// Has the socket read again. Any call on a socket can swallow the signal that says a message is waiting.
  void revisit(int descriptor);
  void revisit_all_that_give_way();

  /// Returns when a socket needs reading, on wake(), or at `deadline`.
  void wait(TimePoint deadline) {
    if (!has_more()) sleep(deadline, [](TimePoint) { return false; });
  }

  /// Whether read() has left anything for its next call.
  [[nodiscard]] bool has_more() const { return !ready_.empty(); }

  /// wait(), for one that has asked has_more(). While it is still spinning, it also returns if `enough(now)`.
  void sleep(TimePoint deadline, const std::function<bool(TimePoint)>& enough);

  /// Gives each socket that needs it one turn at reading.
  void read();

  void wake();
  [[nodiscard]] bool is_asleep() const { return state_ == State::asleep; }

  /// Something has come that is worth spinning for. The heartbeats of a thousand links are as dense, and are not.
  void note_traffic() { has_had_traffic_.set(true); }

 private:
  enum class State : std::uint8_t { busy, asleep, woken };
  struct Watched {
    Read read;
    bool gives_way = false;
    bool listed = false;
  };

  void collect();
  bool poll(int timeout_ms);

  const bool spins_;
  std::function<void(bool)> on_wait_;
  std::function<void()> after_read_;
  Sleepers* sleepers_ = nullptr;
  Descriptor epoll_;
  Descriptor wake_up_;
  std::atomic<State> state_ = State::busy;
  RelaxedAtomic<bool> has_had_traffic_;
  std::unordered_map<int, Watched> watched_;
  std::vector<int> ready_;
  std::vector<int> reading_;
  SpinPolicy spin_policy_;
};

}  // namespace askbus::net
