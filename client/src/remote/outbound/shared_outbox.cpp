#include "remote/outbound/shared_outbox.hpp"

#include "remote/outbound/peer_channel.hpp"

namespace askbus::detail {

void SharedOutbox::set_audience(std::span<const std::shared_ptr<Channel>> channels) {
  const std::scoped_lock lock(mutex_);
  dismiss_members();
  if (closed_) return;
  members_.reserve(channels.size());
  for (const auto& each : channels) {
    const auto& channel = static_cast<const PeerChannel&>(*each);
    channel.peer()->place_in_audience = members_.size();
    members_.push_back({channel.peer(), channel.session()});
  }
}

bool SharedOutbox::send(std::uint64_t number, std::string_view path, const Payload& message,
                        const SendContext& context) {
  if (commands_->queues_with_parked_mail > 0) return false;
  wire::Envelope envelope = address(runtime_, {.target = path}, message, context);
  envelope.id = number;
  envelope.body = message.body;
  const std::size_t room = envelope.most_bytes();

  std::unique_lock lock(mutex_);
  if (block_ && block_->size() + room > capacity_) end_block(false);
  if (!block_) {
    auto block = std::make_shared<wire::Buffer>();
    block->reserve(capacity_ = std::max(capacity_, room));
    block_ = std::move(block);
  }
  envelope.same_route = last_route_.is(envelope.route);
  if (!envelope.same_route) last_route_.set(envelope.route);
  wire::write_envelope(*block_, envelope);
  ++count_;
  last_number_ = number;

  const bool wakes = !is_open_;
  if (wakes) is_open_ = true;
  if (capacity_ > wire::full_frame) end_block(false);  // As in any outbox, a large message is alone.
  lock.unlock();
  if (wakes) commands_->wake();
  return true;
}

void SharedOutbox::hand_to(const Peer& peer) {
  const std::scoped_lock lock(mutex_);
  if (const std::size_t place = peer.place_in_audience; place != Peer::no_place) hand_to(members_[place], true);
}

bool SharedOutbox::pump(TimePoint now) {
  if (!is_open_) return false;
  const std::scoped_lock lock(mutex_);
  if (is_open_ && fill_.is_filling(count_ - handed_count_, now)) return true;
  hand_to_all(false);
  return false;
}

void SharedOutbox::hand_out() {
  const std::scoped_lock lock(mutex_);
  if (is_open_) commands_->wake();
  hand_to_all(false);
}

void SharedOutbox::close() {
  const std::scoped_lock lock(mutex_);
  dismiss_members();
  closed_ = true;
}

void SharedOutbox::hand_to(Member& member, bool is_cut_short) {
  if (member.handed.count == count_) return;
  last_route_.forget();  // What follows may begin a frame.
  Batch batch{.count = count_ - member.handed.count,
              .importance = Importance::mail,
              .receipts = {.numbered = last_number_},
              .shared = {{block_, block_->view().data()}, block_->view().substr(member.handed.bytes)}};
  member.peer->post_shared(member.session, std::move(batch), is_cut_short);
  member.handed = {block_->size(), count_};
}

void SharedOutbox::hand_to_all(bool is_cut_short) {
  if (!is_open_) return;
  for (Member& member : members_) hand_to(member, is_cut_short);
  fill_.note_taken(count_ - std::exchange(handed_count_, count_));
  is_open_ = false;
}

// A span keeps its whole block, so blocks are only as large as they have lately needed to be.
void SharedOutbox::end_block(bool is_cut_short) {
  if (!block_) return;
  hand_to_all(is_cut_short);
  capacity_ = std::min(4 * block_->size(), wire::full_frame);
  block_ = nullptr;
  count_ = handed_count_ = 0;
  last_route_.forget();
  for (Member& member : members_) member.handed = {};
}

void SharedOutbox::dismiss_members() {
  end_block(true);
  capacity_ = 0;  // Audiences may change at each publication.
  for (const Member& member : members_) member.peer->place_in_audience = Peer::no_place;
  members_.clear();
}

}  // namespace askbus::detail
