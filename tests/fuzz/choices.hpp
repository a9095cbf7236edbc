#pragma once

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

namespace askbus::fuzz {

/// Reads an input as a run of choices, so that any input builds something well formed. Past the end, each is 0.
class Choices {
 public:
  explicit Choices(std::string_view input) : rest_(input) {}

  [[nodiscard]] bool more() const { return !rest_.empty(); }

  /// `bound` is at most 256.
  std::size_t below(std::size_t bound) { return more() ? static_cast<unsigned char>(take(1)[0]) % bound : 0; }
  bool flag() { return below(2) == 1; }

  template <class Options>
  auto& one_of(Options& options) {
    return *std::next(std::begin(options), static_cast<std::ptrdiff_t>(below(std::size(options))));
  }

  /// Of any width, and near either end of the range.
  std::uint64_t number() {
    const std::size_t form = below(18);
    std::uint64_t value = 0;
    for (const unsigned char byte : take(form / 2)) value = (value << 8U) | byte;
    return form % 2 == 0 ? value : ~value;
  }

  std::string_view text() { return take(below(16)); }

  /// Mostly some of `words` in a row; now and then any bytes, or a word many times over.
  std::string phrase(std::initializer_list<std::string_view> words) {
    std::string joined;
    for (std::size_t left = below(12); left > 0; --left) {
      const std::size_t form = below(16);
      const std::string_view word = form == 15 ? text() : one_of(words);
      for (std::size_t times = form == 14 ? below(256) : 1; times > 0; --times) joined += word;
    }
    return joined;
  }

  std::string_view rest() { return std::exchange(rest_, {}); }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

}  // namespace askbus::fuzz
