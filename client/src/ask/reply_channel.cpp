#include <askbus/detail/pending.hpp>

namespace askbus::detail {

bool ReplyChannel::add_dependent(const std::shared_ptr<Pending>& ask) {
  const std::scoped_lock lock(mutex_);
  if (cancelled_) return false;
  if (!dependents_) dependents_ = std::make_unique<WeakList<Pending>>();
  dependents_->add(ask);
  return true;
}

ReplyChannel::Asks ReplyChannel::withdraw(bool cancelled) {
  withdrawn_ = true;
  if (!cancelled) return {};
  cancelled_ = true;
  return dependents_ ? dependents_->take() : Asks();
}

Error ReplyChannel::as_told(const Error& cause, bool begun) {
  // The body is decoded after begin(), and if it does not fit the handler is not called.
  return cause.reworded(cause.what(), cause.may_have_run() || (begun && cause.code() != ErrorCode::bad_message));
}

}  // namespace askbus::detail
