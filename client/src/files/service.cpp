#include "files/service.hpp"

#include <filesystem>

#include "files/client.hpp"
#include "files/server.hpp"
#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::files {

FileServer& Service::server() {
  const std::scoped_lock lock(mutex_);
  if (server_) return *server_;
  detail::Runtime& runtime = system_->runtime();
  if (runtime.shutting_down()) throw runtime.shutdown_error();
  const auto catalog =
      std::make_shared<Catalog>(Uri{runtime.id().name, runtime.id().address, std::string(uri_root)}.to_string());
  runtime.dispatcher().spawn(*system_, {.name = "files"}, detail::make_factory<Server>(catalog),
                             runtime.engine().system_thread());
  return server_.emplace(catalog);
}

Future<std::uint64_t> Service::fetch(std::string_view uri, const std::string& path, FetchOptions options,
                                     Caller caller) {
  return place({.direction = Request::Direction::fetch,
                .remote = FileUri::parse(uri),
                .local = Place::local(path),
                .overwrite = options.overwrite,
                .on_progress = std::move(options.on_progress)},
               caller);
}

Future<std::uint64_t> Service::upload(const std::string& path, std::string_view uri, UploadOptions options,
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

Future<std::uint64_t> Service::place(Request request, Caller caller) {
  const detail::Runtime& runtime = system_->runtime();
  const detail::ThisThread& thread = detail::this_thread();
  if (request.remote.server.env.empty()) request.remote.server.env = runtime.id().name;
  const auto order =
      std::make_shared<Order>(std::move(request), system_, caller == Caller::goes_on ? thread.cell : nullptr);
  // Where get() is going to throw, nothing must start.
  if (!runtime.shutting_down() && (caller == Caller::goes_on || thread.may_block)) client().send(PlaceOrder{order});
  return order->future();
}

RpcEndpointRef Service::client() {
  const std::scoped_lock lock(mutex_);
  if (!client_) {
    client_ = RpcEndpointRef(
        system_->runtime().dispatcher().spawn(*system_, {.name = "transfers"}, detail::make_factory<Client>()));
  }
  return client_;
}

}  // namespace askbus::files
