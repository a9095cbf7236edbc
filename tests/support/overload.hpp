// Endpoints for tests of full queues: one that stalls, and one that sends whatever it is told to.
#pragma once

#include <condition_variable>
#include <numeric>

#include "support/routes.hpp"

namespace askbus::test::overload {

using namespace std::chrono_literals;

/// For waits that must not run out.
inline constexpr Duration ample = 2min;

/// Long enough for an endpoint that is held to be looked at again, and for what is wrongly let through to show.
inline constexpr Duration a_while = 80ms;

inline void never_give_up(EnvOptions& options) {
  options.reconnect_grace = options.peer_timeout = options.connect_timeout = ample;
  options.ask_timeout = options.send_timeout = options.shutdown_timeout = ample;
}

struct Item {
  int number = 0;
  std::string text = {};
  ASKBUS_MESSAGE("overload.Item", number, text);
};

/// Answered with its text.
struct Echo {
  std::string text = {};
  using Reply = std::string;
  ASKBUS_MESSAGE("overload.Echo", text);
};

/// Answered with the numbers of the Items so far.
struct Received {
  using Reply = std::vector<int>;
  ASKBUS_MESSAGE("overload.Received");
};

inline std::vector<int> one_to(int count) {
  std::vector<int> numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

/// Lets threads pass, one for each permit. Any thread may call it.
class Gate {
 public:
  void pass() {
    std::unique_lock lock(mutex_);
    ++arrivals_;
    changed_.notify_all();
    changed_.wait(lock, [this] { return permits_ > 0; });
    --permits_;
  }

  void admit(std::int64_t count) {
    const std::scoped_lock lock(mutex_);
    permits_ += count;
    changed_.notify_all();
  }

  void open() { admit(std::numeric_limits<int>::max()); }

  void await_arrival() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return arrivals_ > 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t permits_ = 0;
  std::int64_t arrivals_ = 0;
};

/// Takes Items. With a gate, which each of them must pass, it needs a thread of its own.
class Sink : public RpcEndpoint {
 public:
  using Handles = Messages<Item, Echo, Received>;

  explicit Sink(std::shared_ptr<Gate> gate = nullptr) : gate_(std::move(gate)) {}

  void receive(const Item& item) {
    if (gate_) gate_->pass();
    numbers_.push_back(item.number);
  }

  static std::string receive_and_reply(Echo echo) { return std::move(echo.text); }
  std::vector<int> receive_and_reply(Received /*ask*/) { return numbers_; }

 private:
  std::shared_ptr<Gate> gate_;
  std::vector<int> numbers_;
};

/// Runs a function as a handler. It never leaves its env.
struct Errand {
  std::function<void()> run;
  using Reply = void;
};

struct Runner : RpcEndpoint {
  using Handles = Messages<Errand, Echo>;
  static void receive_and_reply(const Errand& errand) { errand.run(); }
  static std::string receive_and_reply(Echo echo) { return std::move(echo.text); }
};

/// The Error that `action` throws. It is a failure if there is none.
inline Error error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("no Error was thrown");
}

}  // namespace askbus::test::overload
