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
    const wire::Piece piece{offset_, whole_->size(), whole_->bytes.view().substr(offset_, size)};
    Batch frame{.importance = whole_->importance};
    piece.write(frame.bytes, id_);
    offset_ += piece.bytes.size();
    if (!piece.is_last()) return frame;
    frame.count = whole_->count;
    frame.receipts = whole_->receipts;
    frame.whole = whole_;
    return frame;
  }

 private:
  std::shared_ptr<const Batch> whole_;
  std::uint64_t id_;
  std::size_t offset_ = 0;
};

}  // namespace askbus::detail
