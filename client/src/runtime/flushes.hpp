#pragma once

#include <askbus/future.hpp>

namespace askbus::detail {

/// Turns the transport's flushes into counts of dead letters. Any thread may call it.
class Flushes : public std::enable_shared_from_this<Flushes> {
 public:
  /// `anchor` is any recipient of the env.
  Future<std::size_t> start(const std::shared_ptr<Recipient>& anchor);

 private:
  std::mutex mutex_;
  std::uint64_t reported_ = 0;  // The count of dead letters when a flush last completed.
};

}  // namespace askbus::detail
