#pragma once

#include <askbus/time.hpp>

#include <algorithm>
#include <cstddef>

namespace askbus::files {

/// How many chunks to have in flight. Other messages between the two envs wait behind those that are queued, so it
/// grows only while chunks come about as fast as the fastest did.
class TransferWindow {
 public:
  static constexpr std::size_t fewest = 2;
  static constexpr std::size_t most = 12;  ///< Leaves room in a session's window.
  static constexpr Duration tolerated_queueing = std::chrono::milliseconds(4);

  [[nodiscard]] std::size_t chunks() const { return chunks_; }

  void observe(Duration round_trip) {
    fastest_ = std::min(fastest_, round_trip);
    chunks_ = std::clamp(round_trip - fastest_ > tolerated_queueing ? chunks_ - 1 : chunks_ + 1, fewest, most);
  }

 private:
  Duration fastest_ = forever;
  std::size_t chunks_ = fewest;
};

}  // namespace askbus::files
