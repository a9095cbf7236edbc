#pragma once

#include <askbus/detail/mail.hpp>

#include "wire/streams.hpp"

namespace askbus::detail {

/// Items from another env, as the envelopes that they came in. Small ones are added to the last of these, so that a
/// trickle takes no more memory than it has credit for.
class EncodedItems final : public Mail {
 public:
  EncodedItems() { count = 0; }

  [[nodiscard]] bool takes(std::string_view envelopes) const {
    return !reader_ && envelopes_.size() + envelopes.size() <= 16 * kib;
  }

  void add(std::string_view envelopes, std::uint32_t items, std::size_t cost) {
    envelopes_.write(envelopes);
    count += items;
    bytes += static_cast<std::uint32_t>(cost);
  }

  Payload front() override {
    if (!reader_) {
      reader_ = std::make_unique<wire::EnvelopeReader>(envelopes_.view());
      reader_->next();
    }
    return {.name = (*reader_)->type, .body = (*reader_)->body};
  }

  void pop() override {
    --count;
    bytes -= static_cast<std::uint32_t>(wire::cost_of(**reader_));
    reader_->next();
  }

 private:
  Buffer envelopes_;
  std::unique_ptr<wire::EnvelopeReader> reader_;  // From the first front() on.
};

/// Drops the first item, which has been looked at, and returns its cost.
inline std::size_t pop_item(IntrusiveQueue<Mail>& items) {
  Mail& first = items.front();
  const std::size_t before = first.bytes;
  if (first.count == 1) {
    items.pop();
    return before;
  }
  first.pop();
  return before - first.bytes;
}

}  // namespace askbus::detail
