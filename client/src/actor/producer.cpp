#include <askbus/detail/producer.hpp>

#include "actor/actor_cell.hpp"
#include "actor/free_producer.hpp"
#include "ask/absent_recipient.hpp"
#include "ask/exceptions.hpp"

namespace askbus::detail {

Producer::Producer()
    : pipe_(std::make_shared<StreamPipe>(current_runtime() != nullptr ? current_runtime()->shared_from_this() : nullptr,
                                         wire::first_credit)) {}

Producer::~Producer() = default;

std::shared_ptr<StreamHandle> Producer::start(std::coroutine_handle<> coroutine) {
  auto handle = std::make_shared<StreamHandle>(pipe_);
  const CurrentTurn& turn = current_turn();
  if (turn.sender == nullptr) {
    owner.stream = pipe_.get();
    pipe_->set_source(std::make_shared<FreeProducer>(pipe_, coroutine), true);
    return handle;
  }

  auto& cell = static_cast<ActorCell&>(*turn.sender);
  if (!cell.life.is_live()) {
    pipe_->fail(has_stopped("it is stopping or restarting"));
    cell.post_callback(make_job([never_run = Coroutine(coroutine, *this)] {}));
    return handle;
  }
  pipe_->set_host(&cell, cell.is_users());
  MessageContext context = turn.message != nullptr ? *turn.message : MessageContext();
  context.sender = context.from();
  context.reply_to = pipe_;
  const HandlerExit exit{cell, pipe_.get(), context.origin.get()};
  cell.life.extras().coroutines.launch_later(
      {.kind = CoroutineCall::Kind::producer,
       .name = "a stream",
       .handling = {.exit = exit, .message = turn.handling != nullptr ? turn.handling->message : nullptr},
       .context = std::move(context),
       .coroutine = Coroutine(coroutine, *this)});
  return handle;
}

Producer::Yield Producer::yield(const Payload& item) {
  const bool room = pipe_->write(item);
  TimeSlice* const slice = current_turn().slice;
  return {this, room && !pipe_->withdrawn() && (owner.call == nullptr || !owner.call->interrupted) &&
                    (slice == nullptr || !slice->is_over())};
}

void Producer::pause(std::coroutine_handle<> coroutine) {
  const std::shared_ptr<Pending> room = pipe_->room();
  if (CoroutineCall* const call = owner.call) {
    call->is_at_yield = true;
    return call->owner->suspend(*call, room, coroutine);
  }
  room->then_at_once(make_job([pipe = pipe_, room, coroutine] { resume_free_producer(pipe, coroutine); }));
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
void Producer::finish(std::coroutine_handle<> coroutine) noexcept {
  if (owner.call != nullptr) return;  // Its endpoint sees to it.
  const std::shared_ptr<StreamPipe> pipe = pipe_;
  const std::exception_ptr thrown = exception;
  coroutine.destroy();
  if (!thrown) return pipe->reply({});
  pipe->fail(with_exception(thrown, [](const std::exception& cause) {
    const auto* const error = dynamic_cast<const Error*>(&cause);
    return error != nullptr ? *error : Error(ErrorCode::handler_failed, concat("its producer threw: ", cause.what()));
  }));
}

}  // namespace askbus::detail
