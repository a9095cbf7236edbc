#include "block_store.hpp"

namespace askbus::broker {

BlockStore::Expansion BlockStore::expand(LinkId link, const wire::Copy& copy, std::string_view payload) {
  if (copy.length > wire::Copy::longest || copy.offset > wire::max_frame_size(largest_max_message_size) ||
      copy.fresh > std::min<std::uint64_t>(payload.size(), copy.offset + copy.length))
    throw Error(ErrorCode::bad_message, "a copy does not lie within its block");

  Blocks& blocks = links_[link];
  auto& by_number = blocks.by_number;
  for (auto old = by_number.begin(); old != by_number.end() && old->first < copy.oldest; old = by_number.erase(old)) {
    blocks.weight -= old->second.size() + wire::Copy::block_overhead;
    weight_ -= old->second.size() + wire::Copy::block_overhead;
  }
  if (copy.length == 0) return {};

  const std::string_view head = payload.substr(0, payload.size() - copy.fresh);
  std::string_view tail = payload.substr(head.size());
  const bool is_kept = tail.empty() || keep(blocks, copy, tail);
  if (tail.size() >= copy.length) {
    tail.remove_prefix(tail.size() - copy.length);
  } else {
    const auto block = by_number.find(copy.block);
    if (block == by_number.end() || block->second.size() < copy.offset + copy.length) return {.falls_short = true};
    tail = block->second.view().substr(copy.offset, copy.length);
  }
  return {.frame = wire::join(head, tail), .falls_short = !is_kept};
}

void BlockStore::forget(LinkId link) {
  if (const auto entry = links_.extract(link)) weight_ -= entry.mapped().weight;
}

// Once part of a block has been left out, so is the rest.
bool BlockStore::keep(Blocks& blocks, const wire::Copy& copy, std::string_view fresh) {
  const auto block = blocks.by_number.find(copy.block);
  const bool is_new = block == blocks.by_number.end();
  const std::size_t weight = fresh.size() + (is_new ? wire::Copy::block_overhead : 0);
  if ((is_new ? 0 : block->second.size()) + fresh.size() != copy.offset + copy.length) return false;
  if (blocks.weight + weight > wire::Copy::most_kept || weight_ + weight > most_kept) return false;
  blocks.by_number[copy.block].write(fresh);
  blocks.weight += weight;
  weight_ += weight;
  return true;
}

}  // namespace askbus::broker
