#include "flow/block_ledger.hpp"

namespace askbus {

std::optional<wire::Copy> BlockLedger::plan(const wire::SharedSpan& span) {
  if (releases_to_wait_ > 0 || span.goes_whole || span.size() > wire::Copy::longest) return std::nullopt;
  forget_unused();
  const std::size_t room = wire::Copy::longest + wire::Copy::block_overhead;
  while (weight_ + room > wire::Copy::most_kept) forget_oldest();

  const auto known = numbers_.find(span.block);
  const std::size_t kept = known != numbers_.end() ? blocks_[known->second - oldest_].kept : 0;
  // A broker has a block from its start. What has gone another way is worth sending again only if it is little.
  const std::size_t fresh = std::max(span.offset() + span.size(), kept) - kept;
  if (fresh > std::min((2 * span.size()) + kib, wire::Copy::longest)) return std::nullopt;

  const std::uint64_t number = known != numbers_.end() ? known->second : oldest_ + blocks_.size();
  if (known == numbers_.end()) {
    blocks_.push_back({span.block});
    numbers_.emplace(span.block, number);
    weight_ += wire::Copy::block_overhead;
  }
  return wire::Copy{.oldest = oldest_, .block = number, .offset = span.offset(), .length = span.size(), .fresh = fresh};
}

void BlockLedger::note_sent(const wire::Copy& copy) {
  told_oldest_ = copy.oldest;
  blocks_[copy.block - oldest_].kept += copy.fresh;
  weight_ += copy.fresh;
}

std::optional<wire::Copy> BlockLedger::release() {
  if (releases_to_wait_ > 0) --releases_to_wait_;
  forget_unused();
  if (std::exchange(told_oldest_, oldest_) == oldest_) return std::nullopt;
  return wire::Copy{.oldest = oldest_};
}

void BlockLedger::back_off() {
  releases_to_wait_ = 10;
  while (!blocks_.empty()) forget_oldest();
}

void BlockLedger::forget_oldest() {
  weight_ -= blocks_.front().kept + wire::Copy::block_overhead;
  numbers_.erase(blocks_.front().owner);
  blocks_.pop_front();
  ++oldest_;
}

void BlockLedger::forget_unused() {
  while (!blocks_.empty() && blocks_.front().owner.expired()) forget_oldest();
}

}  // namespace askbus
