#include "runtime/lookup.hpp"

#include "names.hpp"
#include "runtime/cell.hpp"
#include "runtime/groups/service_recipient.hpp"
#include "runtime/runtime.hpp"
#include "runtime/this_thread.hpp"

namespace askbus::detail {
namespace {

using namespace std::chrono_literals;

struct Identify {
  std::string path;
  using Reply = Refs;
  ASKBUS_MESSAGE(identify_type, path);
};

Refs local_matches(Runtime& runtime, std::string_view pattern) {
  Refs refs;
  for (auto& cell : runtime.dispatcher().match(pattern)) refs.emplace_back(std::move(cell));
  return refs;
}

struct Lookup : RpcEndpoint {
  using Handles = Messages<Identify>;
  static Refs receive_and_reply(const Identify& request) { return local_matches(*current_runtime(), request.path); }
};

/// One lookup, or with a time limit as many as it takes. Its steps run one after another on the system thread.
class Search : public std::enable_shared_from_this<Search> {
 public:
  Search(Runtime& runtime, Uri uri, std::optional<Duration> limit)
      : runtime_(runtime),
        uri_(std::move(uri)),
        limit_(limit),
        deadline_(after(runtime.now(), limit.value_or(forever))) {
    if (is_pattern(uri_.path)) {
      throw Error(ErrorCode::invalid_argument,
                  concat(quote(uri_.to_string()), " is a pattern; use select() and identify()"));
    }
    found_ = make_promise<RpcEndpointRef>(about(runtime, uri_), concat("looking up ", uri_.to_string()), forever);
  }

  Future<RpcEndpointRef> start() {
    attempt();
    return Future<RpcEndpointRef>(found_);
  }

 private:
  void attempt() {
    const auto time_left = limit_ ? std::optional(std::max<Duration>(deadline_ - runtime_.now(), 1ms)) : std::nullopt;
    const auto reply = identify(runtime_, uri_, time_left).state();
    if (reply->done()) return conclude(*reply);
    after_ending(*reply, [this, reply] { conclude(*reply); });
  }

  void conclude(Outcome<Refs>& reply) {
    const Result<Refs> refs = reply.result();
    if (refs && !refs.value().empty()) return fulfil(*found_, refs.value().front());
    Error why = uri_.cluster.empty() ? no_match() : Error(ErrorCode::not_found, "the service has no member");
    if (!refs) why = reply.cause() != nullptr ? *reply.cause() : refs.error();
    if (!limit_ || !may_pass(why.code())) return found_->fail(why.reworded(why.what(), false));
    if (runtime_.shutting_down()) return found_->fail(runtime_.shutdown_error());

    // The last attempt is cut short by the limit, so the one before it says more.
    if (why.code() != ErrorCode::timeout || last_cause_.empty()) last_cause_ = why.what();
    const Duration time_left = deadline_ - runtime_.now();
    if (time_left.count() <= 0) {
      return found_->fail(
          {ErrorCode::timeout, concat("it did not appear within ", format_duration(*limit_), ": ", last_cause_)});
    }
    pause_ = std::min<Duration>(2 * pause_, 100ms);
    after_ending(*make_promise(about(runtime_, uri_), {}, std::min(pause_, time_left)), [this] { attempt(); });
  }

  static bool may_pass(ErrorCode code) {
    return code == ErrorCode::not_found || code == ErrorCode::unreachable || code == ErrorCode::shutting_down ||
           code == ErrorCode::stopped || code == ErrorCode::timeout;
  }

  void after_ending(Pending& pending, std::function<void()> step) {
    pending.then_at_once(make_job([self = shared_from_this(), step = std::move(step)] {
      run_on(*self->runtime_.engine().system_thread(), [self, step] {
        if (!self->found_->done()) step();
      });
    }));
  }

  Runtime& runtime_;  // Kept alive by `found_`.
  Uri uri_;
  std::optional<Duration> limit_;
  TimePoint deadline_;
  std::shared_ptr<Answer<RpcEndpointRef>> found_;
  Duration pause_ = 1ms;
  std::string last_cause_;
};

}  // namespace

std::shared_ptr<Recipient> about(Runtime& runtime, const Uri& uri) {
  return make_absent(runtime.shared_from_this(), {.name = uri.env, .address = uri.address}, uri.path, 0, no_match());
}

std::shared_ptr<Pending> reach(Runtime& runtime, const EnvId& env) {
  const RpcEndpointRef lookup(runtime.bind(env, "/system/lookup", 0));
  const Scoped never_waits_for_room(this_thread().may_block, false);
  return lookup.with_timeout(runtime.options().connect_timeout).ask<Identify>("/system").state();
}

void start_lookup_endpoint(Cell& system) {
  Runtime& runtime = system.runtime();
  runtime.dispatcher().spawn(system, {.name = "lookup"}, make_factory<Lookup>(), runtime.engine().system_thread());
}

Future<Refs> identify(Runtime& runtime, const Uri& uri, std::optional<Duration> timeout) {
  if (!uri.cluster.empty()) {
    return std::make_shared<ServiceRecipient>(runtime.shared_from_this(), uri)
        ->members({.any_will_do = true}, timeout.value_or(runtime.options().ask_timeout));
  }
  if (runtime.is_local(uri)) {
    const auto refs = make_promise<Refs>(about(runtime, uri), {}, forever);
    runtime.ended() ? refs->fail(runtime.shutdown_error()) : fulfil(*refs, local_matches(runtime, uri.path));
    return Future<Refs>(refs);
  }
  const RpcEndpointRef lookup(
      runtime.select_remote({.env = uri.env, .address = uri.address, .path = "/system/lookup"}));
  const Scoped never_waits_for_room(this_thread().may_block, false);
  return (timeout ? lookup.with_timeout(*timeout) : lookup).ask<Identify>(uri.path);
}

Future<RpcEndpointRef> look_up(Runtime& runtime, const Uri& uri) {
  return std::make_shared<Search>(runtime, uri, std::nullopt)->start();
}

Future<RpcEndpointRef> wait_for(Runtime& runtime, const Uri& uri, Duration timeout) {
  return std::make_shared<Search>(runtime, uri, std::max(timeout, Duration()))->start();
}

}  // namespace askbus::detail
