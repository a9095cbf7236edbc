#include "remote/outbound/remote_recipient.hpp"

#include "ask/backpressure.hpp"
#include "ask/mail.hpp"
#include "ask/runtime.hpp"

namespace askbus::detail {

RemoteRecipient::RemoteRecipient(std::shared_ptr<Runtime> runtime, Destination destination, EnvId env, std::string path,
                                 std::uint64_t uid)
    : Recipient(std::move(runtime), std::move(path), uid),
      destination_(std::move(destination)),
      queue_(destination_.peer ? destination_.peer->queue() : *destination_.unresolved->queue),
      env_(std::move(env)) {
  if (this->path().starts_with("/user")) failures_ = &queue_.failures;
}

double RemoteRecipient::post(const wire::Route& route, const Payload& message, const SendContext& context) {
  const EnvOptions& options = runtime().options();
  wire::Envelope envelope = address(runtime(), route, message, context);
  PostResult posted;
  try {
    const EncodedBody body(message, options.max_message_size);
    envelope.body = body.view();
    join_env(body.streams(), shared_runtime());
    const bool passes = message.name == poison_pill_type || passes_hard_limit(envelope.body.size());
    posted = queue_.post(destination_, envelope, context.pending, passes, body.streams());
  } catch (const Error& why) {
    posted.refusal = why;
  }
  if (posted.refusal) {
    const RemoteRecipient target(shared_runtime(), destination_, env_, std::string(route.target), route.target_uid);
    runtime().dead_letters().refuse(target, message, context.pending.get(), *posted.refusal);
  }
  return posted.crowded ? fraction_of(options.inbox_limit, 1, envelope.body.size()) : 0;
}

void RemoteRecipient::signal(Signal signal, const std::shared_ptr<Pending>& watcher) {
  wire::Envelope envelope{.kind = watcher ? wire::Kind::watch : wire::Kind::stop,
                          .route = {.target = path(), .target_uid = uid()}};
  if (signal == Signal::stop) envelope.type = stop_type;
  if (signal == Signal::graceful_stop) envelope.type = poison_pill_type;
  if (signal == Signal::graceful_stop && watcher->deadline() != never)
    envelope.time_left_ms = wire::to_milliseconds(watcher->time_left());
  const PostResult posted = queue_.post(destination_, envelope, watcher, true);
  if (posted.refusal) give_up_on(runtime(), env_, envelope, watcher.get(), *posted.refusal);
}

wire::Envelope address(const Runtime& runtime, const wire::Route& route, const Payload& message,
                       const SendContext& context) {
  wire::Envelope envelope{.route = route, .type = message.name, .is_for_service = context.is_for_service};
  if (context.sender != nullptr && &context.sender->runtime() == &runtime) {
    envelope.route.sender = context.sender->path();
    envelope.route.sender_uid = context.sender->uid();
  }
  if (context.headers) context.headers->write_to(envelope);
  if (context.pending && !context.is_receipt) {
    envelope.kind = wire::Kind::ask;
    if (context.pending->deadline() != never)
      envelope.time_left_ms = wire::to_milliseconds(context.pending->time_left());
  }
  return envelope;
}

}  // namespace askbus::detail
