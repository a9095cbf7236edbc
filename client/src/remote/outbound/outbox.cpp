#include "remote/outbound/outbox.hpp"

#include <limits>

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
  if (!has_room_in_open_frame(envelope.load())) {
    const bool busy = !queue_.empty() && queue_.entries().back().count > 1 && queue_.entries().back().shared.empty();
    queue_.push_back(framed != nullptr ? std::move(*framed)
                                       : start_frame(envelope, importance, busy ? wire::full_frame : 0));
    ++frames_started_;
  } else {
    envelope.same_route = last_route_.is(envelope.route);
    queue_.extend_back([&](Batch& open) { open.add(envelope, importance); });
  }
  ++queued_count_;
  if (envelope.body.size() >= wire::full_frame && envelope.kind <= wire::Kind::ask)
    large_bytes_ += envelope.body.size();
  if (!envelope.same_route || queue_.entries().back().count == 1) last_route_.set(envelope.route);
}

// No other mail can join a shared frame, so a little is copied rather than have the two take turns in small frames.
void Outbox::append_shared(Batch batch, bool is_cut_short) {
  const std::size_t count = batch.count;
  const bool is_large = batch.size() >= wire::full_frame;
  const bool is_little = batch.size() < (is_cut_short ? 8 * kib : kib);
  bool has_joined = false;
  if (!queue_.empty()) {
    const bool copies = is_little && has_room_in_open_frame(batch.size());
    queue_.extend_back([&](Batch& open) {
      if (copies) open.bytes.write(batch.view());
      has_joined = copies || open.shared.extend(batch.shared.block, batch.view());
      if (!has_joined) return;
      open.count += count;
      open.importance = batch.importance;
      open.receipts.add(batch.receipts);
    });
  }
  if (!has_joined) {
    if (is_large) large_bytes_ += batch.size();
    if (is_little && is_cut_short) batch.bytes.write(std::exchange(batch.shared, {}).bytes);
    queue_.push_back(std::move(batch));
    ++frames_started_;
  }
  queued_count_ += count;
  last_route_.forget();
}

std::optional<Batch> Outbox::take() {
  if (queue_.empty()) return std::nullopt;
  Batch batch = queue_.pop_front();
  fill_.note_taken(batch.count);
  queued_count_ -= batch.count;
  return batch;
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

bool Outbox::has_room_in_open_frame(std::size_t bytes) const {
  if (queue_.empty()) return false;
  const Batch& open = queue_.entries().back();
  return open.shared.empty() && open.bytes.size() + bytes < wire::full_frame;
}

}  // namespace askbus::detail
