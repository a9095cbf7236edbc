#pragma once

#include <memory>

#include "remote/session/batch.hpp"

namespace askbus::detail {

/// Gives out a batch that is too large for one frame, a piece at a time.
class PieceCutter {
 public:
  PieceCutter(std::shared_ptr<const Batch> whole, std::uint64_t id) : whole_(std::move(whole)), id_(id) {}

  [[nodiscard]] std::uint64_t id() const { return id_; }

  [[nodiscard]] std::size_t left() const { return whole_->size() - offset_; }

  /// Nothing can have run until the last has left, so that one stands for the whole.
  Batch next(std::size_t size) {
    const std::string_view own = part_of(whole_->bytes.view(), offset_, size);
    const std::size_t skipped = offset_ - std::min(offset_, whole_->bytes.size());
    Batch frame{.importance = whole_->importance,
                .shared = {whole_->shared.block, part_of(whole_->shared.bytes, skipped, size - own.size())}};
    wire::Piece{offset_, whole_->size(), own}.write(frame.bytes, id_, frame.shared.size());
    offset_ += own.size() + frame.shared.size();
    if (left() > 0) return frame;
    frame.count = whole_->count;
    frame.receipts = whole_->receipts;
    frame.whole = whole_;
    return frame;
  }

 private:
  static std::string_view part_of(std::string_view bytes, std::size_t offset, std::size_t size) {
    return bytes.substr(std::min(offset, bytes.size()), size);
  }

  std::shared_ptr<const Batch> whole_;
  std::uint64_t id_;
  std::size_t offset_ = 0;
};

}  // namespace askbus::detail
