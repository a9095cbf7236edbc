#include <askbus/responder.hpp>

#include "runtime/cell.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

std::shared_ptr<DeferredReply> Delivery::defer(const Type& reply_type) {
  deferred = std::make_shared<DeferredReply>(cell.shared_from_this(), context.asker, reply_type);
  cell.drain().track(deferred);
  return deferred;
}

DeferredReply::DeferredReply(std::shared_ptr<Cell> cell, std::shared_ptr<Asker> asker, const Type& reply_type)
    : cell_(std::move(cell)), asker_(std::move(asker)), reply_type_(reply_type) {
  cell_->inbox().count_unanswered(1);
  cell_->responder_opened();
}

DeferredReply::~DeferredReply() {
  if (!settle()) return;
  const Runtime& runtime = cell_->runtime();
  if (runtime.shutting_down()) {
    asker_->fail({ErrorCode::shutting_down, runtime.shutdown_error().what(), true});
  } else {
    if (!asker_->withdrawn()) cell_->count_failure();
    asker_->fail({ErrorCode::handler_failed, "the handler dropped its Responder unanswered", true});
  }
  close();
}

bool DeferredReply::cancelled() const { return asker_->withdrawn() || cell_->runtime().now() >= asker_->deadline(); }

void DeferredReply::reply(const Payload& value) {
  if (!settle()) return;
  asker_->reply(value);
  close();
}

void DeferredReply::fail(const Error& cause) {
  if (!settle()) return;
  cell_->count_refusal();
  asker_->fail(cause.reworded(cause.what(), true));
  close();
}

bool DeferredReply::settle() {
  if (settled_.exchange(true)) return false;
  cell_->inbox().count_unanswered(-1);
  return true;
}

// Only after the answer, or the env could say goodbye ahead of it.
void DeferredReply::close() {
  closed_ = true;
  cell_->responder_closed();
}

}  // namespace askbus::detail
