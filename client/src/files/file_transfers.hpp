#pragma once

#include <askbus/files.hpp>
#include <askbus/rpc_endpoint.hpp>

#include <mutex>

#include "ask/recipient.hpp"

namespace askbus::files {

inline constexpr std::string_view type_prefix = "askbus.files.";

struct Request;

/// An env's file server and file client, each started when it is first used. Any thread may call it.
class FileTransfers {
 public:
  /// Whether the caller will block until the transfer has ended.
  enum class Caller : std::uint8_t { waits, goes_on };

  /// Makes an endpoint under `system`. With no executor it runs on the pool.
  using Spawn = std::function<RpcEndpointRef(std::string name, std::unique_ptr<detail::Factory>,
                                             std::shared_ptr<detail::Executor>)>;

  FileTransfers(std::shared_ptr<detail::Recipient> system, Spawn spawn)
      : system_(std::move(system)), spawn_(std::move(spawn)) {}

  FileServer& server();
  Future<std::uint64_t> fetch(std::string_view uri, const std::string& path, FetchOptions options, Caller caller);
  Future<std::uint64_t> upload(const std::string& path, std::string_view uri, UploadOptions options, Caller caller);

 private:
  Future<std::uint64_t> place(Request request, Caller caller);
  RpcEndpointRef client();

  const std::shared_ptr<detail::Recipient> system_;
  const Spawn spawn_;
  std::mutex mutex_;
  std::optional<FileServer> server_;
  RpcEndpointRef client_;
};

}  // namespace askbus::files
