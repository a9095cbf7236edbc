#pragma once

#include <functional>
#include <memory>
#include <utility>

namespace askbus::detail {

/// Finds out when many parties have all finished, as a flush must of the queues that it waits for. Each keeps a Holder
/// for as long as it has not.
class Gate {
  struct State {
    ~State() {
      if (then) then();
    }
    std::function<void()> then;
  };

 public:
  /// Any thread may copy or drop one.
  using Holder = std::shared_ptr<const State>;

  [[nodiscard]] Holder hold() const { return state_; }

  /// Calls `then` once no Holder is left: at once, or on the thread that drops the last.
  void close(std::function<void()> then) { std::exchange(state_, nullptr)->then = std::move(then); }

 private:
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace askbus::detail
