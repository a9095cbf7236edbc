#include "system/lookup.hpp"

#include <askbus/rpc_endpoint.hpp>

#include "ask/absent_recipient.hpp"
#include "names.hpp"

namespace askbus::detail {
namespace {

using namespace std::chrono_literals;

struct Identify {
  std::string path;
  using Reply = Refs;
  ASKBUS_MESSAGE(identify_type, path);
};

struct LookupEndpoint : RpcEndpoint {
  using Handles = Messages<Identify>;
  explicit LookupEndpoint(std::shared_ptr<const Mounts> mounts) : mounts(std::move(mounts)) {}
  [[nodiscard]] Refs receive_and_reply(const Identify& request) const { return identify_here(*mounts, request.path); }
  std::shared_ptr<const Mounts> mounts;
};

/// One lookup, or with a time limit as many as it takes. Its steps run one after another on the system thread.
class RetryingLookup : public std::enable_shared_from_this<RetryingLookup> {
 public:
  RetryingLookup(Runtime& runtime, Query query, std::optional<Duration> limit)
      : runtime_(runtime),
        query_(std::move(query)),
        limit_(limit),
        deadline_(after(runtime.now(), limit.value_or(forever))) {
    if (is_pattern(query_.uri.path)) {
      throw Error(ErrorCode::invalid_argument,
                  concat(quote(query_.uri.to_string()), " is a pattern; use select() and identify()"));
    }
    found_ = make_promise<RpcEndpointRef>(about(runtime, query_.uri), concat("looking up ", query_.uri.to_string()),
                                          forever);
  }

  Future<RpcEndpointRef> start() {
    attempt();
    return Future<RpcEndpointRef>(found_);
  }

 private:
  void attempt() {
    const auto time_left = limit_ ? std::optional(std::max<Duration>(deadline_ - runtime_.now(), 1ms)) : std::nullopt;
    const auto reply = query_.identify(time_left).state();
    if (reply->done()) return conclude(*reply);
    after_ending(*reply, [this, reply] { conclude(*reply); });
  }

  void conclude(Outcome<Refs>& reply) {
    const Result<Refs> refs = reply.result();
    if (refs && !refs.value().empty()) return fulfil(*found_, refs.value().front());
    Error why = query_.if_none;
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
    after_ending(*make_promise(found_->target(), {}, std::min(pause_, time_left)), [this] { attempt(); });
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
  Query query_;
  std::optional<Duration> limit_;
  TimePoint deadline_;
  std::shared_ptr<PendingReply<RpcEndpointRef>> found_;
  Duration pause_ = 1ms;
  std::string last_cause_;
};

}  // namespace

void start_lookup_endpoint(Dispatcher& dispatcher, std::shared_ptr<const Mounts> mounts) {
  dispatcher.spawn_system("lookup", make_factory<LookupEndpoint>(std::move(mounts)));
}

Refs identify_here(const Mounts& mounts, std::string_view pattern) {
  const Recipients found = mounts.at(pattern).match(pattern);
  return {found.begin(), found.end()};
}

Future<Refs> identify_at(std::shared_ptr<Recipient> lookup, const std::string& pattern,
                         std::optional<Duration> timeout) {
  const RpcEndpointRef ref(std::move(lookup));
  const Scoped never_waits_for_room(this_thread().may_block, false);
  return (timeout ? ref.with_timeout(*timeout) : ref).ask<Identify>(pattern);
}

Future<RpcEndpointRef> look_up(Runtime& runtime, Query query, std::optional<Duration> limit) {
  return std::make_shared<RetryingLookup>(runtime, std::move(query), limit)->start();
}

}  // namespace askbus::detail
