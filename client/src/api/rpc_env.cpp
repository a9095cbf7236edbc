#include <askbus/rpc_env.hpp>

#include "api/signal_wait.hpp"
#include "api/wiring.hpp"
#include "groups/census_query.hpp"
#include "names.hpp"
#include "system/shutdown.hpp"

namespace askbus {

using namespace detail;  // NOLINT(*-using-namespace): it calls on them all

RpcEnv::RpcEnv(EnvOptions options) : wiring_(std::make_unique<Wiring>(*this, std::move(options), nullptr)) {
  const auto registered = std::make_shared<PendingReply<void>>();
  wiring_->connect(registered);
  const Scoped blocking(this_thread().may_block, true);
  if (const Result<void> result = Future<void>(registered).result(); !result) throw Error(result.error());
}

RpcEnv::RpcEnv(EnvOptions options, const Embedding& embedding)
    : wiring_(std::make_unique<Wiring>(*this, std::move(options), nullptr, embedding.callbacks)) {
  wiring_->connect(embedding.registered);
}

RpcEnv::RpcEnv(EnvOptions options, const EnvParts& parts)
    : wiring_(std::make_unique<Wiring>(*this, std::move(options), &parts)) {}

// Endpoints and callbacks use the env until they have finished, so the wiring must stay whole until then.
RpcEnv::~RpcEnv() {
  if (wiring_->runtime->is_inherited()) {
    print_to_stderr(concat(wiring_->runtime->inheritance_error().what(), ". This copy is left as it is"));
    std::ignore = wiring_.release();
  } else {
    wiring_->finish();
  }
}

Wiring& RpcEnv::wiring() const {
  wiring_->runtime->refuse_if_inherited();
  return *wiring_;
}

const EnvId& RpcEnv::id() const { return wiring_->runtime->id(); }
const std::string& RpcEnv::address() const { return wiring_->address; }

RpcEndpointRef RpcEnv::add_endpoint(EndpointOptions options, std::unique_ptr<Factory> factory) {
  Wiring& parts = wiring();
  if (parts.runtime->shutting_down()) throw parts.runtime->shutdown_error();
  return RpcEndpointRef(parts.dispatcher->spawn(*parts.dispatcher->user(), std::move(options), std::move(factory)));
}

RpcEndpointRef RpcEnv::setup_endpoint_ref(std::string_view uri) {
  const Uri parsed = Uri::parse(uri);
  const Future<RpcEndpointRef> found = wiring().refs->look_up(parsed);
  if (wiring().refs->is_local(parsed)) found.state()->poll();  // No wait, so a handler may do it.
  return found.get();
}

Future<RpcEndpointRef> RpcEnv::async_setup_endpoint_ref(std::string_view uri) {
  return wiring().refs->look_up(Uri::parse(uri));
}

RpcEndpointRef RpcEnv::setup_endpoint_ref(std::string_view address, std::string_view name) {
  return async_setup_endpoint_ref(address, name).get();
}

Future<RpcEndpointRef> RpcEnv::async_setup_endpoint_ref(std::string_view address, std::string_view name) {
  check_endpoint_name(name);
  return wiring().refs->look_up({.address = HostPort::parse(address).to_string(), .path = concat("/user/", name)});
}

RpcEndpointRef RpcEnv::wait_for_endpoint(std::string_view uri, Duration timeout) {
  return async_wait_for_endpoint(uri, timeout).get();
}

Future<RpcEndpointRef> RpcEnv::async_wait_for_endpoint(std::string_view uri, Duration timeout) {
  return wiring().refs->look_up(Uri::parse(uri), std::max(timeout, Duration()));
}

Selection RpcEnv::select(std::string_view uri_or_path) const {
  return {wiring().refs, Uri::parse(uri_or_path, "/user")};
}

Future<Census> RpcEnv::list() const { return CensusQuery::start(wiring().refs->groups->registrar()); }

Target RpcEnv::publication_to(std::string_view topic, const PublishOptions& options) const {
  return wiring().refs->groups->publication_to(topic, options);
}

void RpcEnv::stop(const RpcEndpointRef& ref) const {
  if (ref) ref.recipient()->signal(Signal::stop, nullptr);
}

Future<void> RpcEnv::graceful_stop(const RpcEndpointRef& ref, Duration timeout) const {
  if (!ref) throw Error(ErrorCode::invalid_argument, "cannot stop an empty ref");
  const auto ended =
      make_promise(ref.recipient(), concat("graceful_stop of ", ref.uri()), std::max(timeout, Duration(1)));
  ref.recipient()->signal(Signal::graceful_stop, ended);
  return Future<void>(ended);
}

FileServer& RpcEnv::file_server() { return wiring().files->server(); }

std::uint64_t RpcEnv::fetch_file(std::string_view uri, const std::string& path, FetchOptions options) {
  return wiring().files->fetch(uri, path, std::move(options), files::FileTransfers::Caller::waits).get();
}

Future<std::uint64_t> RpcEnv::async_fetch_file(std::string_view uri, const std::string& path, FetchOptions options) {
  return wiring().files->fetch(uri, path, std::move(options), files::FileTransfers::Caller::goes_on);
}

std::uint64_t RpcEnv::upload_file(const std::string& path, std::string_view uri, UploadOptions options) {
  return wiring().files->upload(path, uri, std::move(options), files::FileTransfers::Caller::waits).get();
}

Future<std::uint64_t> RpcEnv::async_upload_file(const std::string& path, std::string_view uri, UploadOptions options) {
  return wiring().files->upload(path, uri, std::move(options), files::FileTransfers::Caller::goes_on);
}

Future<std::size_t> RpcEnv::flush() { return wiring().flushes->start(*wiring().runtime, wiring().outbound); }

void RpcEnv::on_dead_letter(std::function<void(const DeadLetter&)> callback) {
  wiring().runtime->dead_letters().subscribe(std::move(callback));
}

Stats RpcEnv::stats() const { return wiring().runtime->stats(); }

std::string RpcEnv::metrics() const {
  detail::Runtime& runtime = *wiring().runtime;
  return to_prometheus(
      std::array{Inspection{.env = name(), .stats = stats(), .latencies = runtime.latencies().read(runtime.now())}});
}

std::vector<SessionInfo> RpcEnv::sessions() const { return wiring().runtime->counters().sessions.list(); }

void RpcEnv::shutdown() { wiring().shutdown(); }

std::size_t RpcEnv::run_until_signal() {
  check_may_block();
  const std::shared_ptr<Cell>& user = wiring().dispatcher->user();
  const Future<void> ended = when_ended(user, forever);
  if (wait_for_signal(*ended.state())) {
    for (const auto& cell : user->children.descendants()) drain_on_stop(*cell);
    shutdown();
  }
  return await_termination();
}

std::size_t RpcEnv::await_termination() {
  wiring().terminated->wait(forever);
  std::size_t stuck = 0;  // Behind handlers that are blocked.
  for (const auto& cell : wiring().dispatcher->user()->children.descendants()) stuck += cell->inbox.count_waiting();
  return stuck + wiring().runtime->dead_letters().count();
}

}  // namespace askbus
