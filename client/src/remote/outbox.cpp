#include "remote/outbox.hpp"

namespace askbus::remote {

void Outbox::append(wire::Envelope& envelope, Weight weight) {
  // So a large message is alone in its frame, and can be refused alone by a route with a lower limit.
  if (queue_.empty() || queue_.back().bytes.size() + envelope.load() >= wire::full_frame) {
    const bool busy = !queue_.empty() && queue_.back().count > 1;
    queue_.emplace_back().bytes.reserve(std::max(envelope.load() + 64, busy ? wire::full_frame : 0));
    ++frames_started_;
    last_target_ = last_sender_ = 0;
    last_path_.clear();
  }
  envelope.same_route = is_last_route(envelope.route);
  if (!envelope.same_route) {
    last_target_ = envelope.route.target_uid;
    last_sender_ = envelope.route.sender_uid;
    if (last_target_ == 0) last_path_ = envelope.route.target;
  }
  Batch& open = queue_.back();
  const std::size_t before = open.bytes.size();
  open.add(envelope, weight);
  if (envelope.id != 0 && envelope.id == open.marks.kept && envelope.kind == wire::Kind::send)
    receipts_.push_back(envelope.id);
  queued_bytes_ += open.bytes.size() - before;
  ++queued_count_;
  if (envelope.body.size() >= wire::full_frame && envelope.kind <= wire::Kind::ask)
    large_bytes_ += envelope.body.size();
}

std::optional<Batch> Outbox::take() {
  if (queue_.empty()) return std::nullopt;
  Batch batch = std::move(queue_.front());
  queue_.pop_front();
  count_at_last_look_ = 0;
  busy_ = batch.count > 1;
  queued_count_ -= batch.count;
  queued_bytes_ -= batch.bytes.size();
  set_in_flight(in_flight_count_ + batch.count, in_flight_bytes_ + batch.bytes.size());
  return batch;
}

bool Outbox::is_filling(TimePoint now) {
  constexpr Duration longest_fill = std::chrono::microseconds(300);
  if (queue_.size() != 1 || (!busy_ && queued_count_ == 1)) return false;
  if (count_at_last_look_ == 0) first_look_ = now;
  return std::exchange(count_at_last_look_, queued_count_) != queued_count_ && now - first_look_ < longest_fill;
}

Weight Outbox::weight() const {
  return queue_.empty() ? Weight::none : std::ranges::max_element(queue_, {}, &Batch::weight)->weight;
}

std::vector<std::shared_ptr<Pending>> Outbox::take_receipts(std::uint64_t last) {
  std::vector<std::shared_ptr<Pending>> taken;
  for (; !receipts_.empty() && receipts_.front() <= last; receipts_.pop_front()) {
    if (auto receipt = asks.extract(receipts_.front())) taken.push_back(std::move(receipt.mapped()));
  }
  return taken;
}

void Outbox::set_in_flight(std::size_t count, std::size_t bytes) {
  in_flight_count_ = count;
  in_flight_bytes_ = bytes;
  large_bytes_ = std::min(large_bytes_, this->bytes());
}

bool Outbox::is_last_route(const wire::Route& route) const {
  return route.target_uid == last_target_ && route.sender_uid == last_sender_ &&
         (last_target_ != 0 || route.target == last_path_);
}

}  // namespace askbus::remote
