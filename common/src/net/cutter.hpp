#pragma once

#include <cstdint>
#include <functional>

#include "net/descriptor.hpp"

namespace askbus::net {

/// Ends one of libzmq's connections behind its back, so that it sees the far end leave. It has no call for that.
class Cutter {
 public:
  enum class How : std::uint8_t {
    shut_down,  ///< What is on its way still arrives, at both ends.
    reset       ///< What the kernel holds is discarded.
  };

  Cutter();

  /// `still_there` must read the monitor's reports, and say whether the connection that is meant is still open.
  /// Returns its last answer.
  bool cut(int descriptor, How how, const std::function<bool()>& still_there);

 private:
  Descriptor placeholder_;
  Descriptor copy_;  // Taken in advance, since there may be none left when it is needed.
};

}  // namespace askbus::net
