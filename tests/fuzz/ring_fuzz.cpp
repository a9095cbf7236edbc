// Both ends of a ring. Frames arrive whole and in order, and whatever a peer writes into the memory, neither end leaves
// it: the worst is a refusal.
#include <deque>
#include <vector>

#include "choices.hpp"
#include "fuzz.hpp"
#include "remote/ring/ring.hpp"

namespace askbus::fuzz {
namespace {

class Trial {
 public:
  explicit Trial(std::string_view input) : choose_(input) {}

  void run() {
    while (choose_.more()) {
      const std::size_t action = choose_.below(16);
      const auto step = [&] {
        action < 8 ? write() : action < 15 ? read() : scribble();
        return true;
      };
      if (!unless_refused(step)) return require(is_spoilt_, "an honest peer is never refused");
    }
  }

 private:
  void write() {
    const std::string head(choose_.text());
    const std::string rest(choose_.below(buffer_.size() - head.size() + 1), static_cast<char>(choose_.below(256)));
    if (writer_.write(head, rest)) return sent_.push_back(head + rest);
    require(is_spoilt_ || !sent_.empty(), "an empty ring has room");
  }

  void read() {
    require(is_spoilt_ || reader_.has_more() == !sent_.empty(), "it has more exactly when there is more");
    if (!reader_.has_more()) return;
    const std::string_view frame = reader_.read(buffer_);
    reader_.release();
    require(frame.size() <= buffer_.size(), "a frame lies in its buffer");
    if (is_spoilt_) return;
    require(frame == sent_.front(), "frames arrive whole and in order");
    sent_.pop_front();
  }

  void scribble() {
    is_spoilt_ = true;
    std::atomic<std::uint64_t>& counter = choose_.flag() ? state_.written : state_.read;
    if (choose_.flag()) counter += choose_.number();
    for (std::size_t left = choose_.below(8); left > 0; --left)
      choose_.one_of(bytes_) = static_cast<char>(choose_.below(256));
  }

  detail::RingState state_{};
  Choices choose_;
  std::vector<char> buffer_ = std::vector<char>(16 + choose_.below(64));
  std::vector<char> bytes_ = std::vector<char>(buffer_.size() + sizeof(detail::Ring::Size) + choose_.below(128));
  detail::RingWriter writer_{{state_, bytes_}};
  detail::RingReader reader_{{state_, bytes_}};
  std::deque<std::string> sent_;
  bool is_spoilt_ = false;
};

}  // namespace

void try_input(std::string_view input) { Trial(input).run(); }

}  // namespace askbus::fuzz
