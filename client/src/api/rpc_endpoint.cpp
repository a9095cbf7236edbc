#include <askbus/rpc_endpoint.hpp>
#include <askbus/rpc_env.hpp>

#include "actor/handover.hpp"
#include "actor/invoker.hpp"
#include "api/wiring.hpp"
#include "settings.hpp"

namespace askbus {
namespace {

using detail::current_turn;

detail::ActorCell& claim_cell() {
  detail::Cell* const cell = std::exchange(detail::cell_being_built(), nullptr);
  if (cell == nullptr) throw Error(ErrorCode::invalid_argument, "make an endpoint with setup_endpoint or spawn");
  return detail::ActorCell::of(*cell);
}

/// For what would race with the endpoint's turn if another thread did it.
detail::ActorCell& in_turn(detail::ActorCell& cell) {
  if (current_turn().sender != &cell) {
    throw Error(ErrorCode::invalid_argument,
                concat("only the handlers, hooks and callbacks of ", cell.path(), " may do this"));
  }
  return cell;
}

const detail::MessageContext* context_of(const detail::Cell& cell) {
  return current_turn().sender == &cell ? current_turn().message : nullptr;
}

const detail::ReplyChannel* reply_channel_of(const detail::Cell& cell) {
  const detail::MessageContext* const context = context_of(cell);
  return context != nullptr ? context->reply_to.get() : nullptr;
}

class Delay final : public detail::Outcome<void> {
 public:
  std::monostate take() override {
    claim_value();
    return {};
  }

  [[nodiscard]] bool needs_an_answer() const override { return false; }

 private:
  void expire() override { reply({}); }
};

}  // namespace

RpcEndpoint::RpcEndpoint() : cell_(claim_cell()) {}

void RpcEndpoint::pre_restart(const std::exception& /*cause*/, std::string_view /*message_type*/) {
  in_turn(cell_).life.stop_children_and_object();
}

void RpcEndpoint::post_restart(const std::exception& /*cause*/) { in_turn(cell_).life.run_on_start(); }

RpcEndpointRef RpcEndpoint::self() const { return RpcEndpointRef(cell_.shared_from_this()); }
RpcEndpointRef RpcEndpoint::parent() const { return RpcEndpointRef(cell_.parent); }
RpcEnv& RpcEndpoint::env() const { return cell_.host.env; }
TimePoint RpcEndpoint::now() const { return cell_.runtime().now(); }

std::vector<RpcEndpointRef> RpcEndpoint::children() const {
  std::vector<RpcEndpointRef> refs;
  for (auto& child : cell_.children.all()) refs.emplace_back(std::move(child));
  std::ranges::sort(refs);
  return refs;
}

RpcEndpointRef RpcEndpoint::sender() const {
  const detail::MessageContext* const context = context_of(cell_);
  return RpcEndpointRef(context != nullptr ? context->from() : nullptr);
}

TimePoint RpcEndpoint::deadline() const {
  const detail::ReplyChannel* const reply_to = reply_channel_of(cell_);
  return reply_to != nullptr ? reply_to->deadline() : never;
}

bool RpcEndpoint::cancelled() const {
  const detail::ReplyChannel* const reply_to = reply_channel_of(cell_);
  return reply_to != nullptr && (reply_to->withdrawn() || now() >= reply_to->deadline());
}

std::string_view RpcEndpoint::header(std::string_view name) const {
  const detail::MessageContext* const context = context_of(cell_);
  return context != nullptr ? detail::header_of(context->headers, name) : std::string_view();
}

std::string_view RpcEndpoint::topic() const {
  const detail::MessageContext* const context = context_of(cell_);
  return context != nullptr && context->origin ? context->origin->topic : std::string_view();
}

std::string_view RpcEndpoint::principal() const {
  const detail::MessageContext* const context = context_of(cell_);
  return context != nullptr && context->origin ? context->origin->principal : std::string_view();
}

void RpcEndpoint::supervise_children(Supervision supervision) {
  in_turn(cell_).faults().for_children = std::make_shared<const Supervision>(std::move(supervision));
}

void RpcEndpoint::stop(const RpcEndpointRef& ref) const {
  if (ref.recipient().get() == &cell_) return detail::stop(cell_);  // Even one under /system may stop itself.
  env().stop(ref);
}

void RpcEndpoint::watch(const RpcEndpointRef& ref) { in_turn(cell_).life.extras().watches.watch(ref); }
void RpcEndpoint::unwatch(const RpcEndpointRef& ref) { in_turn(cell_).life.extras().watches.unwatch(ref); }

Selection RpcEndpoint::select(std::string_view uri_or_path) const {
  return {env().wiring().refs, Uri::parse(uri_or_path, cell_.path())};
}

Future<void> RpcEndpoint::join(std::string_view service, const JoinOptions& options) {
  return env().wiring().refs->groups->memberships().join(in_turn(cell_), detail::GroupKind::service, service,
                                                         {.max_in_flight = options.max_in_flight});
}

void RpcEndpoint::leave(std::string_view service) {
  env().wiring().refs->groups->memberships().leave(cell_.uid(), detail::GroupKind::service, service);
}

Future<void> RpcEndpoint::subscribe(std::string_view pattern, const SubscribeOptions& options) {
  return env().wiring().refs->groups->memberships().join(in_turn(cell_), detail::GroupKind::topic, pattern,
                                                         {.drops_oldest = options.overflow == Overflow::drop_oldest});
}

void RpcEndpoint::unsubscribe(std::string_view pattern) {
  env().wiring().refs->groups->memberships().leave(cell_.uid(), detail::GroupKind::topic, pattern);
}

detail::Target RpcEndpoint::publication_to(std::string_view topic, const PublishOptions& options) const {
  return env().wiring().refs->groups->publication_to(topic, options);
}

std::shared_ptr<detail::Pending> RpcEndpoint::begin_forward(detail::Target& settings) {
  return detail::begin_forward(in_turn(cell_), settings);
}

void RpcEndpoint::stash_payload(const detail::Payload& message) { detail::stash_current(in_turn(cell_), message); }

void RpcEndpoint::unstash_all() { in_turn(cell_).life.extras().stash.unstash_all(); }

Future<void> RpcEndpoint::delay(Duration time) const {
  auto delay = std::make_shared<Delay>();
  detail::Pending::start(delay, cell_.shared_from_this(), "a delay", time);
  return Future<void>(std::move(delay));
}

RpcEndpointRef RpcEndpoint::add_child(EndpointOptions options, std::unique_ptr<detail::Factory> factory) {
  return RpcEndpointRef(env().wiring().dispatcher->spawn(in_turn(cell_), std::move(options), std::move(factory)));
}

Timer RpcEndpoint::add_timer(Duration first, std::optional<Duration> interval, std::unique_ptr<detail::Job> job) {
  if (interval) check_positive("a repeating timer's interval", *interval);
  const auto timer = std::make_shared<detail::EndpointTimer>(cell_.share(), interval, std::move(job));
  in_turn(cell_).life.extras().timers.add(timer);
  timer->arm(after(now(), std::max(first, Duration())));
  return Timer(timer);
}

void RpcEndpoint::handle_now(const detail::Payload& message) {
  TimePoint about_now = cell_.runtime().engine().rough_now();
  invoke(cell_, cell_.life, message, {.sender = cell_.shared_from_this()}, nullptr, about_now);
}

}  // namespace askbus
