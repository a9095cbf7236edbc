// What the programs for libzmq and NATS share: the cases of `askbus bench`, its arguments and its output.
#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace askbus::bench {

/// `ADDRESS SIZE SECONDS [PAUSE_US]`. With a pause, only asks one at a time are measured.
class Trial {
 public:
  explicit Trial(const std::vector<std::string>& words)
      : address(words.at(0)),
        payload(std::stoul(words.at(1)), 'x'),
        time_(std::stod(words.at(2))),
        pause_(words.size() > 3 ? std::stol(words.at(3)) : 0) {}

  [[nodiscard]] bool paced() const { return pause_.count() > 0; }

  template <class Ask>
  void ask_in_turn(const Ask& ask) const {
    round_trips(ask, time_ / 20);  // To warm up.
    const auto began = Clock::now();
    std::vector<double> times = round_trips(ask, time_);
    const double seconds = Seconds(Clock::now() - began).count();
    std::ranges::sort(times);
    report("ask", times.size(), seconds,
           R"("p50":)" + std::to_string(times[times.size() / 2]) + R"(,"p99":)" +
               std::to_string(times[times.size() * 99 / 100]));
  }

  template <class Ask, class Await>
  void ask_at_once(const Ask& ask, const Await& await) const {
    const std::size_t in_flight = std::min<std::size_t>(256, 1 + ((std::size_t{64} << 20U) / payload.size()));
    const auto began = Clock::now();
    for (std::size_t count = 0; count < in_flight; ++count) ask();
    const std::size_t asked = in_flight + repeat(began, [&] { await(), ask(); });
    for (std::size_t count = 0; count < in_flight; ++count) await();
    report("pipelined", asked, Seconds(Clock::now() - began).count());
  }

  /// `count_arrived` asks the other end.
  template <class Send, class Count>
  void send_many(const Send& send, const Count& count_arrived) const {
    const auto began = Clock::now();
    const std::size_t sent = repeat(began, send);
    if (count_arrived() != sent) throw std::runtime_error("messages were lost");
    report("send", sent, Seconds(Clock::now() - began).count());
  }

  const std::string address;
  const std::string payload;

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  /// In microseconds.
  template <class Ask>
  std::vector<double> round_trips(const Ask& ask, Seconds time) const {
    std::vector<double> times;
    const auto began = Clock::now();
    for (auto due = began; times.empty() || Clock::now() - began < time; due += pause_) {
      if (paced()) std::this_thread::sleep_until(due);
      const auto asked = Clock::now();
      ask();
      times.push_back(1e6 * Seconds(Clock::now() - asked).count());
    }
    return times;
  }

  template <class Step>
  std::size_t repeat(Clock::time_point began, const Step& step) const {
    const std::size_t between_looks = 1 + (65'536 / (payload.size() + 64));
    std::size_t done = 0;
    for (; Clock::now() - began < time_; done += between_looks) {
      for (std::size_t count = 0; count < between_looks; ++count) step();
    }
    return done;
  }

  static void report(const char* name, std::size_t messages, double seconds, const std::string& latencies = "") {
    std::cout << R"({"name":")" << name << R"(","messages":)" << messages << R"(,"per_second":)"
              << std::to_string(static_cast<double>(messages) / seconds) << R"(,"latency_us":{)" << latencies << "}}\n";
  }

  Seconds time_;
  std::chrono::microseconds pause_;
};

/// `PROGRAM serve ARGUMENT`, or `PROGRAM drive` and the arguments of a Trial.
inline int run_rival(int argc, char** argv, void (*serve)(const std::string&), void (*drive)(const Trial&)) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  words.at(0) == "serve" ? serve(words.at(1)) : drive(Trial({words.begin() + 1, words.end()}));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace askbus::bench
