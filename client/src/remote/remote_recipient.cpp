#include "remote/remote_recipient.hpp"

#include "runtime/backpressure.hpp"
#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"

namespace askbus::remote {

// NOLINTNEXTLINE(*-member-init): `storage_` is written before it is read
Body::Body(const detail::Payload& payload, std::size_t limit) : buffer_(storage_, limit), view_(payload.body) {
  if (payload.type != nullptr) {
    detail::encode(payload, buffer_);
    view_ = buffer_.view();
  } else if (view_.size() > limit) {
    buffer_.reserve(view_.size());  // Throws the same too_large.
  }
}

RemoteRecipient::RemoteRecipient(std::shared_ptr<detail::Runtime> runtime, Destination destination, EnvId env,
                                 std::string path, std::uint64_t uid)
    : Recipient(std::move(runtime), std::move(path), uid),
      destination_(std::move(destination)),
      line_(destination_.peer ? destination_.peer->line() : *destination_.alias->line),
      env_(std::move(env)) {}

double RemoteRecipient::deliver(const detail::Payload& message, const detail::Postmark& postmark) {
  const EnvOptions& options = runtime().options();
  wire::Envelope envelope = address(runtime(), {.target = path(), .target_uid = uid()}, message, postmark);
  Posted posted;
  try {
    const Body body(message, options.max_message_size);
    envelope.body = body.view();
    const bool passes = message.name == detail::poison_pill_type || detail::passes_hard_limit(envelope.body.size());
    posted = line_.post(destination_, envelope, postmark.pending, passes);
  } catch (const Error& why) {
    posted.refusal = why;
  }
  if (posted.refusal) runtime().dead_letters().refuse(*this, message, postmark.pending.get(), *posted.refusal);
  return posted.crowded ? detail::fraction_of(options.inbox_limit, 1, envelope.body.size()) : 0;
}

void RemoteRecipient::signal(detail::Signal signal, const std::shared_ptr<Pending>& watcher) {
  wire::Envelope envelope{.kind = watcher ? wire::Kind::watch : wire::Kind::stop,
                          .route = {.target = path(), .target_uid = uid()}};
  if (signal == detail::Signal::stop) envelope.type = detail::stop_type;
  if (signal == detail::Signal::graceful_stop) envelope.type = detail::poison_pill_type;
  if (signal == detail::Signal::graceful_stop && watcher->deadline() != never)
    envelope.time_left_ms = wire::to_milliseconds(watcher->time_left());
  const Posted posted = line_.post(destination_, envelope, watcher, true);
  if (posted.refusal) give_up_on(runtime(), env_, envelope, watcher.get(), *posted.refusal);
}

wire::Envelope address(const detail::Runtime& runtime, const wire::Route& route, const detail::Payload& message,
                       const detail::Postmark& postmark) {
  wire::Envelope envelope{.route = route, .type = message.name};
  if (postmark.sender != nullptr && &postmark.sender->runtime() == &runtime) {
    envelope.route.sender = postmark.sender->path();
    envelope.route.sender_uid = postmark.sender->uid();
  }
  if (postmark.traceparent) envelope.traceparent = *postmark.traceparent;
  if (postmark.pending && !postmark.is_receipt) {
    envelope.kind = wire::Kind::ask;
    if (postmark.pending->deadline() != never)
      envelope.time_left_ms = wire::to_milliseconds(postmark.pending->time_left());
  }
  return envelope;
}

}  // namespace askbus::remote
