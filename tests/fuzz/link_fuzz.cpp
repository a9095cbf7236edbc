// A link's queue, with a socket that is full now and then and pongs that are late or forged: each lane keeps its order,
// and once the far end answers truthfully all goes.
#include <deque>

#include "choices.hpp"
#include "flow/link_queue.hpp"
#include "fuzz.hpp"

namespace askbus::fuzz {
namespace {

using namespace std::chrono_literals;

class Link {
 public:
  explicit Link(std::string_view input) : choose_(input) { queue_.use_window(); }

  void run() {
    while (choose_.more()) step();
    socket_full_ = false;
    for (drain(); queue_.frames() > 0; drain()) {
      require(!pings_.empty(), "frames wait only for a pong that is owed");
      answer();
    }
    require(queue_.bytes() == 0 && queue_.vital_bytes() == 0, "nothing stays counted");
    require(arrived_ == posted_, "every frame goes");
  }

 private:
  void step() {
    constexpr std::array<Duration, 5> times{0ms, 1ms, 100ms, 3s, 25s};
    switch (choose_.below(8)) {
      case 0: now_ += choose_.one_of(times); break;
      case 1: socket_full_ = choose_.flag(); break;
      case 2: queue_.take_pong({choose_.number()}, now_); break;
      case 3:
      case 4: answer(); break;
      default: return post();
    }
    drain();
  }

  /// Each is a withdraw, whose id is its lane and its place there.
  void post() {
    constexpr std::array<std::size_t, 4> sizes{0, 2 * kib, 20 * kib, 128 * kib};
    const std::size_t lane = choose_.below(posted_.size());
    const wire::Withdraw header{(posted_.at(lane)++ * posted_.size()) + lane};
    std::string frame(wire::encode_frame(header, std::string(choose_.one_of(sizes), '.')).view());
    const Lane where{lane, lane == 0 || choose_.flag() ? Worth::vital : Worth::repeatable};
    if (!queue_.send(frame, where, now_, [this](std::string& each) { return transmit(each); }))
      queue_.push(std::move(frame), where);
  }

  bool transmit(const std::string& bytes) {
    if (socket_full_) return false;
    const wire::Frame frame = wire::decode_frame(bytes);
    if (const auto* ping = frame.as<wire::Ping>()) {
      pings_.push_back(ping->number);
      return true;
    }
    const std::uint64_t id = frame.as<wire::Withdraw>()->id;
    const std::size_t lane = id % posted_.size();
    require(arrived_.at(lane)++ == id / posted_.size(), "a lane keeps its order");
    require(lane == 0 || arrived_[0] == posted_[0], "control frames go first");
    return true;
  }

  void drain() {
    queue_.drain(now_, [this](std::string& each) { return transmit(each); });
  }

  void answer() {
    if (pings_.empty()) return;
    queue_.take_pong({pings_.front()}, now_);
    pings_.pop_front();
  }

  Choices choose_;
  TimePoint now_{1h};
  LinkQueue<std::string> queue_;
  bool socket_full_ = false;
  std::deque<std::uint64_t> pings_;
  std::array<std::uint64_t, 4> posted_{};
  std::array<std::uint64_t, 4> arrived_{};
};

}  // namespace

void try_input(std::string_view input) { Link(input).run(); }

}  // namespace askbus::fuzz
