#pragma once

#include <askbus/rpc_endpoint.hpp>

#include <deque>
#include <map>

#include "files/transfer_request.hpp"

namespace askbus::files {

struct StartTransfer {
  std::shared_ptr<TransferRequest> transfer;
};

/// The endpoint at /system/transfers. It gives each of this env's transfers to a child, a few at a time.
class Client : public RpcEndpoint {
 public:
  using Handles = Messages<StartTransfer>;

  /// With one server, so that chunks do not crowd out other messages; and in all, as each has a thread.
  static constexpr std::size_t most_with_one_server = 4;
  static constexpr std::size_t most_in_all = 32;

  void receive(StartTransfer message);
  void on_terminated(const Terminated& child);

 private:
  void start_what_fits();
  [[nodiscard]] bool has_room_for(const std::string& server) const;

  std::map<std::string, std::deque<std::shared_ptr<TransferRequest>>> waiting_;  // By the server's name.
  std::map<RpcEndpointRef, std::string> running_;
  std::uint64_t started_ = 0;
};

}  // namespace askbus::files
