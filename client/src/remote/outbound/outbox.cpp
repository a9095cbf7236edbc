#include "remote/outbound/outbox.hpp"

#include <limits>

#include "same_text.hpp"

namespace askbus::detail {

Batch Outbox::start_frame(wire::Envelope& envelope, Importance importance, std::size_t room) {
  Batch batch;
  batch.bytes.reserve(std::max(envelope.load() + 64, room));
  const wire::Route& route = envelope.route;  // A frame begins with the empty one.
  envelope.same_route = route.target_uid == 0 && route.sender_uid == 0 && route.target.empty();
  batch.add(envelope, importance);
  return batch;
}

void Outbox::append(wire::Envelope& envelope, Importance importance, Batch* framed) {
  // So a large message is alone in its frame, and can be refused alone by a route with a lower limit.
  if (queue_.empty() || queue_.entries().back().bytes.size() + envelope.load() >= wire::full_frame) {
    const bool busy = !queue_.empty() && queue_.entries().back().count > 1;
    queue_.push_back(framed != nullptr ? std::move(*framed)
                                       : start_frame(envelope, importance, busy ? wire::full_frame : 0));
    ++frames_started_;
  } else {
    envelope.same_route = is_last_route(envelope.route);
    queue_.extend_back([&](Batch& open) { open.add(envelope, importance); });
  }
  ++queued_count_;
  if (envelope.body.size() >= wire::full_frame && envelope.kind <= wire::Kind::ask)
    large_bytes_ += envelope.body.size();
  if (!envelope.same_route || queue_.entries().back().count == 1) note_route(envelope.route);
}

std::optional<Batch> Outbox::take() {
  if (queue_.empty()) return std::nullopt;
  Batch batch = queue_.pop_front();
  count_at_last_look_ = 0;
  busy_ = batch.count > 1;
  queued_count_ -= batch.count;
  return batch;
}

bool Outbox::is_filling(TimePoint now) {
  constexpr Duration longest_fill = std::chrono::microseconds(300);
  if (queue_.size() != 1 || (!busy_ && queued_count_ == 1)) return false;
  if (count_at_last_look_ == 0) first_look_ = now;
  return std::exchange(count_at_last_look_, queued_count_) != queued_count_ && now - first_look_ < longest_fill;
}

Importance Outbox::importance() const {
  return queue_.empty() ? Importance::none
                        : std::ranges::max_element(queue_.entries(), {}, &Batch::importance)->importance;
}

void Outbox::add_pending(std::uint64_t id, const std::shared_ptr<Pending>& pending) {
  pending_.emplace(id, pending);
  if (pending->is_ask()) ++unanswered_;
}

std::shared_ptr<Pending> Outbox::take_pending(std::uint64_t id) {
  auto found = pending_.extract(id);
  if (!found) return nullptr;
  if (found.mapped()->is_ask()) --unanswered_;
  return std::move(found.mapped());
}

Outbox::Asks Outbox::take_all_pending() {
  unanswered_ = 0;
  return std::exchange(pending_, {});
}

void Outbox::note_route(const wire::Route& route) {
  last_sender_ = std::numeric_limits<std::uint64_t>::max();  // No route's, in case the copy of the path throws.
  last_path_ = route.target;
  last_target_ = route.target_uid;
  last_sender_ = route.sender_uid;
}

bool Outbox::is_last_route(const wire::Route& route) const {
  return route.target_uid == last_target_ && route.sender_uid == last_sender_ && same_text(route.target, last_path_);
}

}  // namespace askbus::detail
