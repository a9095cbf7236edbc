#pragma once

#include <askbus/detail/mail.hpp>

namespace askbus::detail {

class LocalSender;
class TimeSlice;
struct Handling;

/// Whose code the calling thread runs. It is how `ref.send(m)` knows its sender, and what an ask inherits.
struct CurrentTurn {
  LocalSender* sender = nullptr;
  const MessageContext* message = nullptr;  ///< That of the one being handled.
  Handling* handling = nullptr;
  TimeSlice* slice = nullptr;  ///< In a coroutine.
  bool trying = false;         ///< In try_send or try_ask, which neither wait nor throttle.
  bool passing_on = false;     ///< It posts what has been accepted already, for senders that have gone on.
};

inline CurrentTurn& current_turn() {
  thread_local constinit CurrentTurn turn;
  return turn;
}

}  // namespace askbus::detail
