#pragma once

#include "wire/envelope.hpp"
#include "wire/frame.hpp"

namespace askbus::remote {

/// The envelopes of one frame.
struct Batch {
  wire::Buffer bytes;
  std::size_t count = 0;

  void add(const wire::Envelope& envelope) {
    wire::write_envelope(bytes, envelope);
    ++count;
  }
};

}  // namespace askbus::remote
