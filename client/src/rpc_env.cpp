// The one place that knows both the runtime and the remote layer.
#include <askbus/rpc_env.hpp>

#include "files/service.hpp"
#include "names.hpp"
#include "remote/poll_loop.hpp"
#include "runtime/cell.hpp"
#include "runtime/flushes.hpp"
#include "runtime/groups/groups.hpp"
#include "runtime/groups/survey.hpp"
#include "runtime/groups/topic.hpp"
#include "runtime/inspector.hpp"
#include "runtime/lookup.hpp"
#include "runtime/runtime.hpp"
#include "runtime/shutdown.hpp"
#include "runtime/this_thread.hpp"
#include "runtime/threaded_engine.hpp"

namespace askbus {

using namespace detail;  // NOLINT(*-using-namespace): wiring them together is this file's job

namespace {

/// Not through the env's log, which may be locked, or be what the caller is in.
void say(const std::string& line) { std::fputs(("askbus: " + line + "\n").c_str(), stderr); }

}  // namespace

class RpcEnv::Wiring {
 public:
  Wiring(RpcEnv& env, EnvOptions options, const EnvParts* parts) {
    const std::shared_ptr<Engine> engine = parts != nullptr ? parts->engine : make_threaded_engine(options.threads);
    runtime = std::make_shared<Runtime>(env, std::move(options), engine, parts != nullptr ? parts->incarnation : 0);
    if (parts == nullptr) {
      poll_loop_ = std::make_unique<remote::PollLoop>(runtime);
      transport_ = poll_loop_->transport();
      address = poll_loop_->address();
    } else if (parts->make_transport) {
      transport_ = parts->make_transport(runtime);
      address = runtime->id().address;
    }
    runtime->set_transport(transport_);

    guardians = runtime->dispatcher().make_guardians(runtime);
    start_lookup_endpoint(*guardians.system);
    start_inspector(*guardians.system);
    files.emplace(guardians.system);
    office_ = runtime->dispatcher().spawn(*guardians.system, {.name = "dead-letters"}, make_plain_endpoint());
    runtime->dead_letters().set_office(office_);
    terminated = make_promise(guardians.system, {}, forever);
    ended_ = when_ended(guardians.system, forever);
  }

  ~Wiring() { finish(); }

  Wiring(const Wiring&) = delete;
  Wiring& operator=(const Wiring&) = delete;

  void connect() {
    const EnvOptions& options = runtime->options();
    if (options.brokers.empty() || options.connect_in_background) return start_poll_loop(nullptr);
    const Future<void> registered(make_promise(guardians.system, concat("env ", quote(runtime->id().name)), forever));
    start_poll_loop(registered.state());
    const Scoped blocking(this_thread().may_block, true);
    if (const Result<void> result = registered.result(); !result) throw Error(result.error());
  }

  void shutdown() {
    if (runtime->begin_shutdown()) start_shutdown(guardians, office_, terminated);
  }

  void finish() {
    if (is_own_thread()) {
      say("env " + quote(runtime->id().name) +
          " is being destroyed in one of its own handlers or callbacks, by its last owner or by exit(), and would wait "
          "for itself. Call shutdown() there, and destroy it on another thread");
      std::abort();
    }
    const Scoped blocking(this_thread().may_block, true);  // Another env's handler may own this one.
    shutdown();
    ended_.state()->wait(forever);
    poll_loop_ = nullptr;
    runtime->end();
  }

  std::shared_ptr<Runtime> runtime;
  std::string address;
  Dispatcher::Guardians guardians;
  std::shared_ptr<Pending> terminated;
  std::shared_ptr<Flushes> flushes = std::make_shared<Flushes>();
  std::optional<files::Service> files;

 private:
  void start_poll_loop(std::shared_ptr<Pending> registered) {
    try {
      poll_loop_->start(std::move(registered));
    } catch (...) {
      runtime->set_transport({});  // The shutdown must not wait for it to close.
      throw;
    }
  }

  [[nodiscard]] bool is_own_thread() const {
    const ThisThread& thread = this_thread();
    return (thread.cell != nullptr && &thread.cell->runtime() == runtime.get()) ||
           (thread.pool != nullptr && thread.pool == runtime->engine().pool().get());
  }

  std::unique_ptr<remote::PollLoop> poll_loop_;
  std::shared_ptr<Transport> transport_;
  std::shared_ptr<Cell> office_;
  Future<void> ended_;
};

RpcEnv::RpcEnv(EnvOptions options) : wiring_(std::make_unique<Wiring>(*this, std::move(options), nullptr)) {
  wiring_->connect();
}

RpcEnv::RpcEnv(EnvOptions options, const EnvParts& parts)
    : wiring_(std::make_unique<Wiring>(*this, std::move(options), &parts)) {}

// Endpoints and callbacks use the env until they have finished, so the wiring must stay whole until then.
RpcEnv::~RpcEnv() {
  if (wiring_->runtime->is_inherited()) {
    say(concat(wiring_->runtime->inheritance_error().what(), ". This copy is left as it is"));
    std::ignore = wiring_.release();
  } else {
    wiring_->finish();
  }
}

RpcEnv::Wiring& RpcEnv::wiring() const {
  wiring_->runtime->refuse_if_inherited();
  return *wiring_;
}

const EnvId& RpcEnv::id() const { return wiring_->runtime->id(); }
const std::string& RpcEnv::address() const { return wiring_->address; }

RpcEndpointRef RpcEnv::add_endpoint(EndpointOptions options, std::unique_ptr<Factory> factory) {
  Runtime& runtime = *wiring().runtime;
  if (runtime.shutting_down()) throw runtime.shutdown_error();
  return RpcEndpointRef(runtime.dispatcher().spawn(*wiring().guardians.user, std::move(options), std::move(factory)));
}

RpcEndpointRef RpcEnv::setup_endpoint_ref(std::string_view uri) {
  const Uri parsed = Uri::parse(uri);
  const Future<RpcEndpointRef> found = look_up(*wiring().runtime, parsed);
  if (wiring().runtime->is_local(parsed)) found.state()->poll();  // No wait, so a handler may do it.
  return found.get();
}

Future<RpcEndpointRef> RpcEnv::async_setup_endpoint_ref(std::string_view uri) {
  return look_up(*wiring().runtime, Uri::parse(uri));
}

RpcEndpointRef RpcEnv::setup_endpoint_ref(std::string_view address, std::string_view name) {
  return async_setup_endpoint_ref(address, name).get();
}

Future<RpcEndpointRef> RpcEnv::async_setup_endpoint_ref(std::string_view address, std::string_view name) {
  check_endpoint_name(name);
  return look_up(*wiring().runtime, {.address = HostPort::parse(address).to_string(), .path = concat("/user/", name)});
}

RpcEndpointRef RpcEnv::wait_for_endpoint(std::string_view uri, Duration timeout) {
  return async_wait_for_endpoint(uri, timeout).get();
}

Future<RpcEndpointRef> RpcEnv::async_wait_for_endpoint(std::string_view uri, Duration timeout) {
  return wait_for(*wiring().runtime, Uri::parse(uri), timeout);
}

Selection RpcEnv::select(std::string_view uri_or_path) const {
  return {wiring().runtime, Uri::parse(uri_or_path, "/user")};
}

Future<Census> RpcEnv::list() const { return survey(*wiring().runtime); }

Target RpcEnv::publication_to(std::string_view topic) const {
  return {.recipient = wiring().runtime->groups().topic(topic)};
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
  return wiring().files->fetch(uri, path, std::move(options), files::Service::Caller::waits).get();
}

Future<std::uint64_t> RpcEnv::async_fetch_file(std::string_view uri, const std::string& path, FetchOptions options) {
  return wiring().files->fetch(uri, path, std::move(options), files::Service::Caller::goes_on);
}

std::uint64_t RpcEnv::upload_file(const std::string& path, std::string_view uri, UploadOptions options) {
  return wiring().files->upload(path, uri, std::move(options), files::Service::Caller::waits).get();
}

Future<std::uint64_t> RpcEnv::async_upload_file(const std::string& path, std::string_view uri, UploadOptions options) {
  return wiring().files->upload(path, uri, std::move(options), files::Service::Caller::goes_on);
}

Future<std::size_t> RpcEnv::flush() { return wiring().flushes->start(wiring().guardians.system); }

void RpcEnv::on_dead_letter(std::function<void(const DeadLetter&)> callback) {
  wiring().runtime->dead_letters().subscribe(std::move(callback));
}

Stats RpcEnv::stats() const { return wiring().runtime->stats(); }

void RpcEnv::shutdown() { wiring().shutdown(); }

std::size_t RpcEnv::await_termination() {
  wiring().terminated->wait(forever);
  const std::size_t stuck = count_stuck_mail(wiring().guardians.user);
  return stuck + wiring().runtime->dead_letters().count();
}

}  // namespace askbus
