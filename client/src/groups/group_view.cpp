#include "groups/group_view.hpp"

namespace askbus::detail {

GroupView::GroupView(std::shared_ptr<Registrar> registrar, Request request, std::shared_ptr<GroupStash> stash)
    : Registration(std::move(request)), registrar_(std::move(registrar)), stash_(std::move(stash)) {}

void GroupView::follow() {
  if (registrar_->enlist(shared_from_this())) return;
  if (request().kind == GroupKind::topic || request().cluster == default_cluster) return settled(std::nullopt);
  settled(
      Error(ErrorCode::not_found, concat("this env has no brokers, so its only cluster is ", quote(default_cluster))));
}

void GroupView::close(const Error& why) {
  {
    const std::scoped_lock lock(mutex_);
    failure_ = why;
    closed_ = refused_ = true;
    known_ = true;
  }
  changed();
}

bool GroupView::is_overdue(TimePoint deadline) const { return runtime_.now() >= deadline && failure(); }

std::optional<Error> GroupView::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void GroupView::settled(const std::optional<Error>& refusal) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    failure_ = refusal;
    refused_ = refusal.has_value();
    known_ = take_answer() || refusal;
  }
  changed();
}

void GroupView::unanswered(const Error& why) {
  {
    const std::scoped_lock lock(mutex_);
    if (known_) return;
    failure_ = why;
  }
  changed();
}

}  // namespace askbus::detail
