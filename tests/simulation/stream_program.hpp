#pragma once

#include <askbus/askbus.hpp>

#include "audit.hpp"

namespace askbus::simulation {

/// Counts the readers and producers of a run's streams.
struct StreamBooks {
  std::map<std::uint64_t, int> open;  ///< By their env's incarnation.
  std::size_t whole = 0;

  /// Of the envs that are running.
  [[nodiscard]] bool any_open(const Audit& audit) const {
    return std::ranges::any_of(
        open, [&](const auto& each) { return each.second > 0 && !audit.is_gone({.incarnation = each.first}); });
  }
};

/// The part of an Application that serves streams, reads those of others, and checks each item.
class StreamProgram {
 public:
  StreamProgram(World& world, Audit& audit, StreamBooks& books, RpcEnv& env);

  /// From the env at that URI's root, which may pass the ask on to `onward`.
  void read_one(const std::string& from, const std::string& onward);

 private:
  class Reading;

  World& world_;
  Audit& audit_;
  StreamBooks& books_;
  RpcEnv& env_;
};

}  // namespace askbus::simulation
