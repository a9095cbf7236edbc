#include <askbus/detail/endpoint_class.hpp>

#include "actor/cell.hpp"
#include "ask/current_turn.hpp"
#include "ask/interception.hpp"

namespace askbus::detail {

namespace {

void answer_through_observer(const HandlerExit& exit, const Payload& reply, const Error* failure) {
  const bool is_final = exit.deferred == nullptr;
  exit.cell.observer->answer(is_final ? current_turn().message->reply_to : *exit.deferred, reply, failure, is_final);
}

}  // namespace

void HandlerExit::returned(const Payload& reply) const {
  if (reply_to == nullptr) return;
  if (origin != nullptr && reply.type != nullptr && reply.type->keep_until_end != nullptr)
    reply.type->keep_until_end(reply.object, std::make_shared<const Origin>(*origin));
  cell.observer == nullptr ? reply_to->reply(reply) : answer_through_observer(*this, reply, nullptr);
}

void HandlerExit::failed(const Error& why, Counts counts) const {
  if (counts != Counts::nothing) {
    EnvCounters& counters = cell.runtime().counters();
    ++(counts == Counts::failure ? cell.activity.failures : cell.activity.refusals);
    if (cell.is_users()) ++(counts == Counts::failure ? counters.failures : counters.refusals);
  }
  Interception::note_failure(origin, why);
  if (reply_to == nullptr) return;
  cell.observer == nullptr ? reply_to->fail(why) : answer_through_observer(*this, {}, &why);
}

std::shared_ptr<DeferredReply> Delivery::defer(const Type& reply_type) {
  return handling.deferred =
             std::make_shared<DeferredReply>(handling.exit.cell.share(), context, reply_type, *handling.stopwatch);
}

DeferredReply::DeferredReply(std::shared_ptr<Cell> cell, const MessageContext& ask, const Type& reply_type,
                             const Stopwatch& stopwatch)
    : cell_(std::move(cell)),
      reply_to_(ask.reply_to),
      origin_(ask.origin),
      reply_type_(reply_type),
      stopwatch_(stopwatch) {
  cell_->inbox.count_unanswered(1);
  ++cell_->activity.open_responders;
}

DeferredReply::~DeferredReply() {
  using enum HandlerExit::Counts;
  if (!settle()) return;
  const Runtime& runtime = cell_->runtime();
  if (runtime.shutting_down()) {
    exit().failed({ErrorCode::shutting_down, runtime.shutdown_error().what(), true}, nothing);
  } else {
    exit().failed({ErrorCode::handler_failed, "the handler dropped its Responder unanswered", true},
                  reply_to_->withdrawn() ? nothing : failure);
  }
  close();
}

bool DeferredReply::cancelled() const {
  return reply_to_->withdrawn() || cell_->runtime().now() >= reply_to_->deadline();
}

void DeferredReply::reply(const Payload& value) {
  if (!settle()) return;
  exit().returned(value);
  close();
}

void DeferredReply::fail(const Error& cause) {
  if (!settle()) return;
  exit().failed(cause.reworded(cause.what(), true), HandlerExit::Counts::refusal);
  close();
}

bool DeferredReply::settle() {
  if (settled_.exchange(true)) return false;
  cell_->inbox.count_unanswered(-1);
  if (const TimePoint about_now = cell_->runtime().engine().rough_now(); stopwatch_.has_news(about_now))
    stopwatch_.record_whole_time(*cell_, about_now);
  return true;
}

// Only after the answer, or the env could say goodbye ahead of it.
void DeferredReply::close() {
  origin_ = nullptr;
  closed_ = true;
  --cell_->activity.open_responders;
  if (cell_->stop_flags.drains && (cell_->inbox.ending() || cell_->runtime().shutting_down()))
    cell_->tell(system_message::ReviewDrain());
}

}  // namespace askbus::detail
