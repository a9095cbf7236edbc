#pragma once

#include <askbus/rpc_endpoint.hpp>

#include "files/catalog.hpp"
#include "files/protocol.hpp"

namespace askbus::files {

/// The endpoint at /system/files. It gives each request to a child, and touches no disk itself.
class Server : public RpcEndpoint {
 public:
  using Handles = Messages<Fetch, Upload>;

  explicit Server(std::shared_ptr<Catalog> catalog) : catalog_(std::move(catalog)) {}

  void receive_and_reply(Fetch fetch, const Responder<Offer>& responder);
  void receive_and_reply(Upload upload, const Responder<void>& responder);

 private:
  template <class Child, class Request>
  void hand_over(Request request, const Responder<typename Request::Reply>& responder);

  std::shared_ptr<Catalog> catalog_;
  std::uint64_t started_ = 0;
};

}  // namespace askbus::files
