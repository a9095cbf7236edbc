#pragma once

#include <askbus/files.hpp>
#include <askbus/rpc_endpoint_ref.hpp>

#include <mutex>

namespace askbus::files {

struct Request;

/// An env's file server and file client, each started when it is first used. Any thread may call it.
class Service {
 public:
  /// Whether the caller will block until the transfer has ended.
  enum class Caller : std::uint8_t { waits, goes_on };

  explicit Service(std::shared_ptr<detail::Cell> system) : system_(std::move(system)) {}

  FileServer& server();
  Future<std::uint64_t> fetch(std::string_view uri, const std::string& path, FetchOptions options, Caller caller);
  Future<std::uint64_t> upload(const std::string& path, std::string_view uri, UploadOptions options, Caller caller);

 private:
  Future<std::uint64_t> place(Request request, Caller caller);
  RpcEndpointRef client();

  const std::shared_ptr<detail::Cell> system_;
  std::mutex mutex_;
  std::optional<FileServer> server_;
  RpcEndpointRef client_;
};

}  // namespace askbus::files
