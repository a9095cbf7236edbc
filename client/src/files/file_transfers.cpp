#include "files/file_transfers.hpp"

#include <filesystem>

#include "ask/current_turn.hpp"
#include "ask/runtime.hpp"
#include "files/client.hpp"
#include "files/server.hpp"

namespace askbus::files {

FileServer& FileTransfers::server() {
  const std::scoped_lock lock(mutex_);
  if (server_) return *server_;
  detail::Runtime& runtime = system_->runtime();
  if (runtime.shutting_down()) throw runtime.shutdown_error();
  const auto catalog =
      std::make_shared<Catalog>(Uri{runtime.id().name, runtime.id().address, std::string(uri_root)}.to_string());
  spawn_("files", detail::make_factory<Server>(catalog), runtime.engine().system_thread());
  return server_.emplace(catalog);
}

Future<std::uint64_t> FileTransfers::fetch(std::string_view uri, const std::string& path, FetchOptions options,
                                           Caller caller) {
  return place({.direction = Request::Direction::fetch,
                .remote = FileUri::parse(uri),
                .local = Place::local(path),
                .overwrite = options.overwrite,
                .on_progress = std::move(options.on_progress)},
               caller);
}

Future<std::uint64_t> FileTransfers::upload(const std::string& path, std::string_view uri, UploadOptions options,
                                            Caller caller) {
  FileUri remote = FileUri::parse(uri);
  if (uri.ends_with('/')) remote.path += std::filesystem::path(path).filename();
  return place({.direction = Request::Direction::upload,
                .remote = std::move(remote),
                .local = Place::local(path),
                .overwrite = options.overwrite,
                .on_progress = std::move(options.on_progress)},
               caller);
}

Future<std::uint64_t> FileTransfers::place(Request request, Caller caller) {
  const detail::Runtime& runtime = system_->runtime();
  if (request.remote.server.env.empty()) request.remote.server.env = runtime.id().name;
  const auto transfer = std::make_shared<TransferRequest>(
      std::move(request), system_, caller == Caller::goes_on ? detail::current_turn().sender : nullptr);
  // Where get() is going to throw, nothing must start.
  if (!runtime.shutting_down() && (caller == Caller::goes_on || detail::this_thread().may_block))
    client().send(StartTransfer{transfer});
  return transfer->future();
}

RpcEndpointRef FileTransfers::client() {
  const std::scoped_lock lock(mutex_);
  if (!client_) client_ = spawn_("transfers", detail::make_factory<Client>(), nullptr);
  return client_;
}

}  // namespace askbus::files
