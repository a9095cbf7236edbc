#include "ask/runtime.hpp"

#include "names.hpp"
#include "settings.hpp"
#include "wire/shortcuts.hpp"

namespace askbus::detail {
namespace {

void check(const EnvOptions& options) {
  check_positive("ask_timeout", options.ask_timeout);
  check_positive("connect_timeout", options.connect_timeout);
  check_setting(options.max_shortcuts <= wire::most_shortcuts, "max_shortcuts",
                concat("at most ", wire::most_shortcuts));
  check_setting(options.max_sessions > 0, "max_sessions", "more than 0");
  check_positive("stall_timeout", options.stall_timeout);
  check_not_negative("send_timeout", options.send_timeout);
  check_not_negative("shutdown_timeout", options.shutdown_timeout);
  check_not_negative("reconnect_grace", options.reconnect_grace);
  check_setting(options.heartbeat >= std::chrono::milliseconds(1) && options.heartbeat <= std::chrono::minutes(10),
                "heartbeat", "from 1 ms to 10 minutes");
  check_setting(options.peer_timeout / 2 >= options.heartbeat, "peer_timeout", "at least twice heartbeat");
  check_max_message_size(options.max_message_size);
  check_setting(std::ranges::count(options.interceptors, std::shared_ptr<Interceptor>()) == 0, "each of interceptors",
                "other than null");
  std::ranges::for_each(options.inherited_headers, check_header_name);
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

Runtime::Runtime(EnvOptions options, std::shared_ptr<Engine> engine, std::uint64_t incarnation)
    : options_(std::move(options)),
      id_(make_id(options_.name, incarnation)),
      engine_(std::move(engine)),
      sink_(std::make_shared<EnvLog>(std::exchange(options_.log, nullptr), id_.name, engine_->lend_thread())),
      log_([sink = sink_](LogLevel level, std::string_view line) { sink->write(level, line); }) {
  check(options_);
}

std::shared_ptr<const Interceptors> Runtime::take_interceptors() {
  auto taken = std::make_shared<const Interceptors>(std::exchange(options_.interceptors, {}));
  intercepts_ = !taken->empty();
  interceptors_ = taken;
  return taken;
}

bool Runtime::is_own_thread() const {
  return current_runtime() == this || this_thread().pool == engine_->pool().get() || sink_->is_own_thread();
}

void Runtime::give_up() {
  given_up_ = true;
  engine_->timers().abandon_all();
}

void Runtime::end() {
  if (ended_.exchange(true)) return;
  engine_->stop();
  dead_letters_.close();
  sink_->close();
}

Stats Runtime::stats() const {
  return {.handled = counters_.handled.sum(),
          .failures = counters_.failures,
          .refusals = counters_.refusals,
          .failed_asks = counters_.failed_asks,
          .dead_letters = dead_letters_.count(),
          .late_replies = counters_.late_replies,
          .pending_asks = engine_->timers().count_asks(),
          .sessions = counters_.sessions.count(),
          .links = counters_.links()};
}

Error Runtime::inheritance_error() const {
  return {ErrorCode::invalid_argument,
          concat("env ", quote(id_.name),
                 " was made before fork(), and its threads are in the parent. Make a new env in the child")};
}

Error Runtime::shutdown_error() const {
  return {ErrorCode::shutting_down, concat("env ", quote(id_.name), " is shutting down")};
}

}  // namespace askbus::detail
