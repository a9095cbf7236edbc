#pragma once

#include <askbus/census.hpp>
#include <askbus/files.hpp>
#include <askbus/inspection.hpp>
#include <askbus/rpc_endpoint.hpp>

namespace askbus {
namespace detail {
struct Embedding;
struct EnvParts;
class Wiring;
}  // namespace detail

/// A home for endpoints, with a pool of workers to run them and links to other envs. Any thread may call it.
class RpcEnv {
 public:
  /// With brokers, returns once it is registered, and retries for `connect_timeout`. Throws an Error with the cause.
  explicit RpcEnv(EnvOptions options = {});

  /// For test kits and simulations, which bring their own clock, executor and network.
  RpcEnv(EnvOptions options, const detail::EnvParts& parts);
  /// For bindings of other languages. It returns at once.
  RpcEnv(EnvOptions options, const detail::Embedding& embedding);

  /// Shuts down and waits for that. It must not run on one of this env's own threads.
  ~RpcEnv();

  RpcEnv(const RpcEnv&) = delete;
  RpcEnv& operator=(const RpcEnv&) = delete;

  [[nodiscard]] const std::string& name() const { return id().name; }
  [[nodiscard]] const EnvId& id() const;

  /// The bound `host:port`, or nothing if the env does not listen.
  [[nodiscard]] const std::string& address() const;

  /// Makes an endpoint at `/user/NAME`. The ref works at once; the constructor and on_start() run later, in the
  /// endpoint's first turn. The arguments are stored by value and copied into each object. If one cannot be copied
  /// it is moved, and the endpoint stops where it would have restarted. Throws name_taken or invalid_argument.
  template <class T, class... Arguments>
  RpcEndpointRef setup_endpoint(EndpointOptions options, Arguments&&... arguments) {
    return add_endpoint(std::move(options), detail::make_factory<T>(std::forward<Arguments>(arguments)...));
  }

  template <class T, class... Arguments>
  RpcEndpointRef setup_endpoint(const std::convertible_to<std::string_view> auto& name, Arguments&&... arguments) {
    return setup_endpoint<T>(EndpointOptions{.name = std::string(std::string_view(name))},
                             std::forward<Arguments>(arguments)...);
  }

  /// Looks an endpoint up, and fails with `not_found` if it is not there now.
  RpcEndpointRef setup_endpoint_ref(std::string_view uri);
  Future<RpcEndpointRef> async_setup_endpoint_ref(std::string_view uri);

  /// The same for the top-level endpoint `name` of whichever env listens at `address` (`host:port`).
  RpcEndpointRef setup_endpoint_ref(std::string_view address, std::string_view name);
  Future<RpcEndpointRef> async_setup_endpoint_ref(std::string_view address, std::string_view name);

  /// Waits for the endpoint and its env to appear, and fails with `timeout`.
  RpcEndpointRef wait_for_endpoint(std::string_view uri, Duration timeout);
  Future<RpcEndpointRef> async_wait_for_endpoint(std::string_view uri, Duration timeout);

  /// A relative path starts from `/user`. Throws invalid_argument for a malformed one.
  [[nodiscard]] Selection select(std::string_view uri_or_path) const;

  /// The envs, services and topics that the brokers know.
  [[nodiscard]] Future<Census> list() const;

  /// Sends to every subscriber of `topic`, here and in the brokers' other envs, and waits or holds as send() does.
  template <class M>
  void publish(std::string_view topic, M&& message, const PublishOptions& options = {}) const {
    publication_to(topic, options).post(std::forward<M>(message), nullptr, detail::Target::IfFull::wait);
  }

  /// Returns at once. The endpoint finishes its current message, and the rest become dead letters.
  void stop(const RpcEndpointRef& ref) const;

  /// Lets the mail before it be handled, and completes when the endpoint has ended. On `timeout` it forces nothing.
  Future<void> graceful_stop(const RpcEndpointRef& ref, Duration timeout) const;

  /// Starts this env's file server, if it has not been started.
  FileServer& file_server();

  /// Downloads `askbus://ENV/files/NAME`, and gives its size. Nothing is at `path` until all of it is there and
  /// checked.
  std::uint64_t fetch_file(std::string_view uri, const std::string& path, FetchOptions options = {});
  Future<std::uint64_t> async_fetch_file(std::string_view uri, const std::string& path, FetchOptions options = {});

  /// The same the other way, into a directory that accepts uploads. A URI that ends in `/` gets the file's own name.
  std::uint64_t upload_file(const std::string& path, std::string_view uri, UploadOptions options = {});
  Future<std::uint64_t> async_upload_file(const std::string& path, std::string_view uri, UploadOptions options = {});

  /// Completes once all that was sent so far is in an inbox or has been given up. The value is the number of this
  /// env's dead letters since the last flush that had completed by the time of this call.
  Future<std::size_t> flush();

  /// Adds a callback. Callbacks run on the pool, one letter at a time. With none, dead letters are logged.
  void on_dead_letter(std::function<void(const DeadLetter&)> callback);

  /// For each endpoint's own, ask `/system/inspect`.
  [[nodiscard]] Stats stats() const;

  /// Those and its latencies, as Prometheus text.
  [[nodiscard]] std::string metrics() const;

  /// Its open sessions with other envs, by name, and the route that each takes now.
  [[nodiscard]] std::vector<SessionInfo> sessions() const;

  /// Starts to shut down, and never blocks: queued mail is handled, endpoints stop, what was sent is delivered, peers
  /// are told, and the asks that remain fail with `shutting_down`.
  void shutdown();

  /// Waits for a shutdown to be asked for and to end, which takes `shutdown_timeout` at most. Returns how many
  /// messages went undelivered in the env's life.
  std::size_t await_termination();

  /// Blocks until SIGINT, SIGTERM or shutdown(). After a signal it leaves its services, finishes the handlers,
  /// Responders and streams that are under way, and shuts down; a second signal ends the process. Returns as
  /// await_termination().
  std::size_t run_until_signal();

  /// For the library. Throws in a child of fork().
  [[nodiscard]] detail::Wiring& wiring() const;

 private:
  [[nodiscard]] detail::Target publication_to(std::string_view topic, const PublishOptions& options) const;
  RpcEndpointRef add_endpoint(EndpointOptions options, std::unique_ptr<detail::Factory> factory);

  std::unique_ptr<detail::Wiring> wiring_;
};

}  // namespace askbus
