#pragma once

#include "actor/network_events.hpp"

namespace askbus::detail {

/// Makes an env's endpoints, and places them on an executor. It outlasts them. Any thread may call it.
class Dispatcher {
 public:
  Dispatcher(const std::shared_ptr<Runtime>& runtime, RpcEnv& env);

  /// Throws invalid_argument, name_taken, or why the parent takes no children. With no `executor`, the options choose.
  std::shared_ptr<ActorCell> spawn(Cell& parent, EndpointOptions options, std::unique_ptr<Factory> factory,
                                   std::shared_ptr<Executor> executor = nullptr);

  /// Under `/system`, and on the system thread.
  std::shared_ptr<ActorCell> spawn_system(std::string name, std::unique_ptr<Factory> factory = plain_endpoint());

  /// For cells that only hold children or run jobs.
  static std::unique_ptr<Factory> plain_endpoint();

  [[nodiscard]] const std::shared_ptr<Cell>& user() const { return user_; }
  [[nodiscard]] const std::shared_ptr<Cell>& system() const { return system_; }
  NetworkEvents& network_events() { return network_events_; }

 private:
  std::shared_ptr<Cell> make_guardian(const std::shared_ptr<Runtime>& runtime, std::string path);

  CellHost host_;
  NetworkEvents network_events_;
  std::atomic<std::uint64_t> last_uid_ = 0;
  const std::shared_ptr<Cell> user_;
  const std::shared_ptr<Cell> system_;
};

}  // namespace askbus::detail
