#pragma once

#include <askbus/testkit.hpp>

#include "support/errors.hpp"
#include "support/routes.hpp"

namespace askbus::test::streams {

using namespace std::chrono_literals;

/// What the producers of a test have done.
struct Production {
  std::atomic<int> yielded = 0;
  std::atomic<int> ended = 0;

  void await_ended(int count) const {
    for (int seen = ended; seen < count; seen = ended) ended.wait(seen);
  }
};

/// Counts a producer's end, however that comes about.
class EndCounter {
 public:
  explicit EndCounter(Production& production) : production_(production) {}
  EndCounter(const EndCounter&) = delete;
  EndCounter& operator=(const EndCounter&) = delete;
  ~EndCounter() {
    ++production_.ended;
    production_.ended.notify_all();
  }

 private:
  Production& production_;
};

struct Count {
  enum class Then : std::uint8_t { end, refuse, crash, sleep };

  int to = 0;
  Then then = Then::end;
  using Reply = Stream<int>;
  ASKBUS_MESSAGE("test.Count", to, then);
};

struct Sum {
  Stream<int> numbers;
  using Reply = long;
  ASKBUS_MESSAGE("test.Sum", numbers);
};

struct Double {
  Stream<int> numbers;
  using Reply = Stream<int>;
  ASKBUS_MESSAGE("test.Double", numbers);
};

struct Pour {
  std::vector<std::size_t> sizes;
  using Reply = Stream<std::string>;
  ASKBUS_MESSAGE("test.Pour", sizes);
};

inline constexpr int endless = std::numeric_limits<int>::max();

struct Counter : RpcEndpoint {
  using Handles = Messages<Count, Sum, Double, Pour, std::string>;

  explicit Counter(std::shared_ptr<Production> its_production) : production(std::move(its_production)) {}

  // By reference, which must last as long as the coroutine.
  Stream<int> receive_and_reply(const Count& count) {
    const EndCounter counter(*production);
    for (int number = 0; number < count.to; ++number) {
      ++production->yielded;
      co_yield number;
    }
    if (count.then == Count::Then::refuse) throw Refusal("enough", "no more numbers");
    if (count.then == Count::Then::crash) throw std::runtime_error("out of numbers");
    if (count.then == Count::Then::sleep) co_await delay(1h);
  }

  static Task<long> receive_and_reply(Sum sum) {
    long total = 0;
    while (const auto number = co_await sum.numbers.next()) total += *number;
    co_return total;
  }

  static Stream<int> receive_and_reply(Double request) {
    while (const auto number = co_await request.numbers.next()) co_yield 2 * *number;
  }

  static Stream<std::string> receive_and_reply(Pour pour) {
    for (const std::size_t size : pour.sizes) co_yield std::string(size, 'x');
  }

  static std::string receive_and_reply(std::string text) { return text; }

  std::shared_ptr<Production> production;
};

/// Made by no endpoint.
inline Stream<int> numbers_up_to(int end) {
  for (int number = 0; number < end; ++number) co_yield number;
}

/// Reads while they count up from `next`, which it leaves at the first that has not come.
inline void read_counting(Stream<int>& numbers, int& next) {
  for (const int number : numbers) {
    if (number != next) throw std::runtime_error(std::to_string(number) + " came in place of " + std::to_string(next));
    ++next;
  }
}

inline int count_of(Stream<int> numbers, int next = 0) {
  read_counting(numbers, next);
  return next;
}

/// Whether so many come in order, and then that error.
inline testing::AssertionResult breaks_off(Stream<int> numbers, std::optional<int> count, ErrorCode code,
                                           Phrases phrases = {}) {
  int next = 0;
  testing::AssertionResult result = throws([&] { read_counting(numbers, next); }, code, phrases);
  if (result && next != count.value_or(next)) return testing::AssertionFailure() << next << " items came first";
  return result;
}

}  // namespace askbus::test::streams
