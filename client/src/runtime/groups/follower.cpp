#include "runtime/groups/follower.hpp"

#include "runtime/runtime.hpp"

namespace askbus::detail {

Follower::Follower(std::shared_ptr<Runtime> runtime, Request request, std::shared_ptr<WaitingRoom> room)
    : Listing(std::move(request)), runtime_(std::move(runtime)), room_(std::move(room)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
Follower::~Follower() {
  if (const auto directory = runtime_->directory()) directory->withdraw(request().id);
}

void Follower::follow() {
  if (const auto directory = runtime_->directory()) return directory->enlist(shared_from_this());
  if (request().kind == GroupKind::topic || request().cluster == default_cluster) return settled(std::nullopt);
  settled(
      Error(ErrorCode::not_found, concat("this env has no brokers, so its only cluster is ", quote(default_cluster))));
}

void Follower::close(const Error& why) {
  {
    const std::scoped_lock lock(mutex_);
    failure_ = why;
    closed_ = refused_ = true;
    known_ = true;
  }
  changed();
}

bool Follower::is_overdue(TimePoint deadline) const { return runtime_->now() >= deadline && failure(); }

std::optional<Error> Follower::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Follower::settled(const std::optional<Error>& refusal) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    failure_ = refusal;
    refused_ = refusal.has_value();
    known_ = take_answer() || refusal;
  }
  changed();
}

void Follower::unanswered(const Error& why) {
  {
    const std::scoped_lock lock(mutex_);
    if (known_) return;
    failure_ = why;
  }
  changed();
}

}  // namespace askbus::detail
