#include "runtime/runtime.hpp"

#include "names.hpp"
#include "runtime/cell.hpp"
#include "runtime/groups/groups.hpp"
#include "runtime/groups/service_recipient.hpp"
#include "settings.hpp"

namespace askbus::detail {
namespace {

void check(const EnvOptions& options) {
  check_positive("ask_timeout", options.ask_timeout);
  check_positive("connect_timeout", options.connect_timeout);
  check_setting(options.max_sessions > 0, "max_sessions", "more than 0");
  check_positive("stall_timeout", options.stall_timeout);
  check_not_negative("send_timeout", options.send_timeout);
  check_not_negative("shutdown_timeout", options.shutdown_timeout);
  check_not_negative("reconnect_grace", options.reconnect_grace);
  check_setting(options.heartbeat >= std::chrono::milliseconds(1) && options.heartbeat <= std::chrono::minutes(10),
                "heartbeat", "from 1 ms to 10 minutes");
  check_setting(options.peer_timeout / 2 >= options.heartbeat, "peer_timeout", "at least twice heartbeat");
  check_max_message_size(options.max_message_size);
  const auto [inbox, hard] = std::pair(options.inbox_limit, options.hard_limit);
  check_setting(inbox.messages > 0 && inbox.bytes > 0, "inbox_limit", "more than 0");
  check_setting(hard.messages >= inbox.messages && hard.bytes >= inbox.bytes, "hard_limit", "at least inbox_limit");
}

EnvId make_id(const std::string& name, std::uint64_t incarnation) {
  if (incarnation == 0) incarnation = new_incarnation();
  if (name.empty()) return {.name = concat("env-", incarnation % 1'000'000'000'000), .incarnation = incarnation};
  check_env_name(name);
  return {.name = name, .incarnation = incarnation};
}

}  // namespace

Runtime::Runtime(RpcEnv& env, EnvOptions options, std::shared_ptr<Engine> engine, std::uint64_t incarnation)
    : env_(env),
      options_(std::move(options)),
      id_(make_id(options_.name, incarnation)),
      sink_(options_.log ? std::exchange(options_.log, nullptr) : log_to_stderr(id_.name, LogLevel::warning)),
      log_([this](LogLevel level, std::string_view line) {
        Baton* const borrowed = this_thread().borrowed;
        if (borrowed == nullptr) return write_log(level, line);
        borrowed->postpone(
            [self = shared_from_this(), level, kept = std::string(line)] { self->write_log(level, kept); });
      }),
      engine_(std::move(engine)),
      groups_(std::make_unique<Groups>(*this)) {
  check(options_);
}

Runtime::~Runtime() = default;

std::shared_ptr<Recipient> Runtime::bind(const EnvId& env, std::string path, std::uint64_t uid) {
  if (env.incarnation == id_.incarnation && env.name == id_.name) {
    if (auto cell = dispatcher_.find(path); cell && cell->uid() == uid) return cell;
    return make_absent(shared_from_this(), id_, std::move(path), uid, has_stopped());
  }
  if (const auto remote = transport()) return remote->bind(env, std::move(path), uid);
  return make_absent(shared_from_this(), env, std::move(path), uid, no_transport());
}

std::shared_ptr<Recipient> Runtime::select_remote(const Uri& uri) {
  if (!uri.cluster.empty()) return std::make_shared<ServiceRecipient>(shared_from_this(), uri);
  if (const auto remote = transport()) return remote->select(uri);
  return make_absent(shared_from_this(), {.name = uri.env, .address = uri.address}, uri.path, 0, no_transport());
}

bool Runtime::is_local(const Uri& uri) const {
  return uri.cluster.empty() && (uri.env.empty() || uri.env == id_.name) &&
         (uri.address.empty() || uri.address == id_.address);
}

void Runtime::give_up() {
  given_up_ = true;
  engine_->timers().abandon_all();
}

void Runtime::end() {
  if (ended_.exchange(true)) return;
  engine_->stop();
  dead_letters_.close();
  const std::scoped_lock lock(sink_mutex_);
  sink_ = log_to_stderr(id_.name, LogLevel::warning);
}

void Runtime::write_log(LogLevel level, std::string_view line) {
  const std::scoped_lock lock(sink_mutex_);
  sink_(level, line);
}

Stats Runtime::stats() const {
  return {.handled = tally_.handled.sum(),
          .failures = tally_.failures,
          .refusals = tally_.refusals,
          .failed_asks = tally_.failed_asks,
          .dead_letters = dead_letters_.count(),
          .late_replies = tally_.late_replies,
          .pending_asks = engine_->timers().count_asks(),
          .sessions = tally_.sessions,
          .links = link_stats_()};
}

Error Runtime::inheritance_error() const {
  return {ErrorCode::invalid_argument,
          concat("env ", quote(id_.name),
                 " was made before fork(), and its threads are in the parent. Make a new env in the child")};
}

Error Runtime::shutdown_error() const {
  return {ErrorCode::shutting_down, concat("env ", quote(id_.name), " is shutting down")};
}

Error Runtime::no_transport() const {
  return shutting_down() ? shutdown_error() : Error(ErrorCode::unreachable, "this env has no network");
}

}  // namespace askbus::detail
