#pragma once

#include "web/board.hpp"

namespace askbus::cli {

/// Keeps a Board up to date by inspection. An env or a broker that is slow to answer holds up no other.
class Survey {
 public:
  /// Throws if no broker lists the envs.
  Survey(RpcEnv& self, Board& board);

  /// One round, for one thread. It looks at every env's busiest endpoints, and at more of `in_detail`.
  void go_round(const std::string& in_detail);

 private:
  void take(const Census& census);

  RpcEnv& self_;
  Board& board_;
  std::set<std::string> envs_;
  Members members_;
  std::string trouble_;
  std::optional<Future<Census>> census_;
  std::map<std::string, Future<Inspection>> answers_;
};

}  // namespace askbus::cli
