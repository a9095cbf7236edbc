#pragma once

#include <zmq.hpp>

#include <atomic>
#include <memory>

#include "wire/frame.hpp"

namespace askbus::net {

/// A large frame is not copied, and its memory goes back to the pool.
inline zmq::message_t to_message(wire::Buffer bytes) {
  if (bytes.size() < detail::smallest_pooled_frame) return zmq::message_t(bytes.view());
  struct Loan {
    wire::Buffer bytes;
    std::atomic<bool> lent = false;  // Orders the hand-over to libzmq's I/O thread where ThreadSanitizer can see it.
  };
  const auto give_back = [](void* /*data*/, void* loan) {
    std::unique_ptr<Loan>(static_cast<Loan*>(loan))->lent.exchange(false);
  };
  auto loan = std::make_unique<Loan>();
  loan->bytes = std::move(bytes);
  // NOLINTNEXTLINE(*-const-cast): libzmq only reads it
  zmq::message_t frame(const_cast<char*>(loan->bytes.view().data()), loan->bytes.size(), give_back, loan.get());
  loan.release()->lent = true;
  return frame;
}

}  // namespace askbus::net
