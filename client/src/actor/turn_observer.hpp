#pragma once

#include <askbus/detail/reply_channel.hpp>

namespace askbus::detail {

/// Stands between an endpoint and its callers, to make what it has done last before they hear of it.
class TurnObserver {
 public:
  virtual ~TurnObserver() = default;

  /// In its turn, after each message, callback or signal. Returns whether the turn may go on.
  virtual bool after_step() = 0;
  /// In its turn, before the answer.
  virtual void crashed() = 0;

  /// It is to give `caller` the reply, or else the failure. With `is_final`, the handler has ended in this turn.
  /// Otherwise any thread may call it.
  virtual void answer(const std::shared_ptr<ReplyChannel>& caller, const Payload& reply, const Error* failure,
                      bool is_final) = 0;
};

}  // namespace askbus::detail
