#include "remote/outbound/stream_export.hpp"

#include "ask/mail.hpp"
#include "ask/runtime.hpp"
#include "exec/prompt_send.hpp"
#include "wire/fields.hpp"

namespace askbus::detail {

StreamExport::StreamExport(Way way, std::shared_ptr<StreamHandle> handle)
    : way_(std::move(way)), pipe_(handle->pipe), generation_(handle->generation), handle_(std::move(handle)) {
  if (handle_->pipe->is_users()) ++way_.runtime->counters().outgoing_streams;
}

void StreamExport::allow(std::uint64_t limit) {
  for (std::uint64_t known = limit_; known < limit && !limit_.compare_exchange_weak(known, limit);) {
  }
  const std::shared_ptr<StreamPipe> pipe = pipe_.lock();
  if (!pipe) return;
  if (is_open_.exchange(true)) return pipe->pump();
  if (!pipe->claim(generation_)) {
    const Error why = taken_by_another();
    return end(&why);
  }
  has_claimed_ = true;
  has_ended_ ? pipe->cancel() : pipe->pour_into(shared_from_this());
}

void StreamExport::release() {
  has_ended_ = true;
  const std::shared_ptr<StreamHandle> handle = std::move(handle_);
  if (has_claimed_) handle->pipe->cancel();
  if (handle->pipe->is_users()) --way_.runtime->counters().outgoing_streams;
}

// Each stream may add one item to a full outbox, so that they take turns. But very many of them must not all do so.
bool StreamExport::has_room() {
  if (sent_.get() >= limit_ || is_crowded_ || has_ended_) return false;
  if (!way_.outlet->is_overfull()) [[likely]]
    return true;
  wait_for_window(true);
  return false;
}

void StreamExport::write(const Payload& item) {
  const PromptSend prompt(way_.runtime->engine().idle_hook());
  try {
    if (item.name.size() > max_name_length) throw Error(ErrorCode::bad_message, "its type name is too long");
    const EncodedBody body(item, way_.runtime->options().max_message_size, false);
    const wire::Envelope envelope{.kind = wire::Kind::item, .type = item.name, .body = body.view()};
    sent_ += wire::cost_of(envelope);
    const bool has_window = post(envelope);
    if (sent_.get() >= limit_) post({.kind = wire::Kind::blocked});
    if (!has_window) wait_for_window(false);
  } catch (const Error& why) {
    const Error failure = why.reworded(concat("an item could not be sent: ", why.what()), true);
    end(&failure);
  }
}

void StreamExport::end(const Error* failure) {
  if (has_ended_.exchange(true)) return;
  const PromptSend prompt(way_.runtime->engine().idle_hook());
  const wire::Buffer body =
      failure != nullptr ? wire::encode_failure(*failure) : wire::encode_body(wire::StreamOffset{sent_.get()});
  post({.kind = wire::Kind::end, .type = failure != nullptr ? wire::failed_end : "", .body = body.view()});
  if (const auto self = way_.outlet->take_export(way_.id)) self->release();
}

bool StreamExport::post(wire::Envelope envelope) {
  envelope.id = way_.id;
  envelope.flow = way_.flow;
  return way_.outlet->post_for_stream(way_.session, envelope);
}

// The waiter keeps itself until it is answered, which the end of the session does too.
void StreamExport::wait_for_window(bool has_missed_its_turn) {
  if (is_crowded_.exchange(true)) return;
  const auto waiter = make_promise(nullptr, {}, forever);
  waiter->then_at_once(make_job([self = shared_from_this(), waiter] {
    self->is_crowded_ = false;
    // Never from within write(), whose caller looks for itself.
    run_on(*self->way_.runtime->engine().pool(), [self] {
      if (const std::shared_ptr<StreamPipe> pipe = self->pipe_.lock()) pipe->pump();
    });
  }));
  way_.outlet->tell_when_room_for(way_.flow, waiter, has_missed_its_turn);
}

}  // namespace askbus::detail
