#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <vector>

#include "tap/sink.hpp"
#include "tap/trace_linker.hpp"

namespace askbus::cli {

/// The latest events, numbered from 1, for the page to search. One thread adds to it, and any may read it.
class MessageLog final : public Sink {
 public:
  static constexpr std::size_t largest_body = 64 * kib;

  struct Settings {
    bool bodies = true;
    bool headers = false;
    std::string own_env = {};  ///< Its traffic is left out.
    std::size_t most_bytes = 128 * mib;
  };

  struct Entry {
    Event event;
    std::vector<char> bytes;  ///< Those of its views.
  };

  struct Contents {
    [[nodiscard]] std::uint64_t end() const { return first + entries.size(); }
    [[nodiscard]] const Event& at(std::uint64_t number) const { return entries.at(number - first).event; }

    std::deque<Entry> entries;
    std::uint64_t first = 1;
    std::set<std::uint64_t> gaps;  ///< Something may be missing before each of these numbers.
    std::deque<std::pair<std::uint64_t, std::string>> remarks;  ///< The last few, each with the next event's number.
  };

  explicit MessageLog(Settings settings) : settings_(std::move(settings)) {}

  void show(Event event) override;
  void remark(std::string_view text) override;
  void note_gap();

  [[nodiscard]] bool is_full() const { return bytes_ >= settings_.most_bytes; }

  /// Nothing is added meanwhile.
  template <class Read>
  auto read(const Read& read) const {
    const std::scoped_lock lock(mutex_);
    return read(contents_);
  }

 private:
  const Settings settings_;
  TraceLinker traces_;
  std::size_t bytes_ = 0;
  mutable std::mutex mutex_;
  Contents contents_;
};

}  // namespace askbus::cli
