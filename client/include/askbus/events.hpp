// What an env tells its users about messages and endpoints that came to an end.
#pragma once

#include <askbus/rpc_endpoint_ref.hpp>

namespace askbus {

/// A watched endpoint is gone.
struct Terminated {
  RpcEndpointRef ref;

  /// `stopped`, or `unreachable` if contact with its env was lost, which is not proof of death.
  ErrorCode reason = ErrorCode::stopped;

  /// Why, if it was not simply told to stop.
  std::string text;
};

/// A message that no handler got, or that may not have reached one.
struct DeadLetter {
  std::string target;  ///< The URI that it was sent to.
  std::string type;
  ErrorCode reason = ErrorCode::not_found;

  /// It had left this env when contact was lost, so it may have been handled all the same.
  bool may_have_run = false;

  std::string text;  ///< The cause, in words.

  /// The message, if it can be encoded. It can be sent again as it is.
  std::optional<RawMessage> message;

  /// The very object, if it was an M that never left this env.
  template <class M>
  [[nodiscard]] const M* original() const {
    const detail::Payload payload = mail ? mail->front() : detail::Payload();
    return detail::describes(payload.type, detail::message_type<M>) ? static_cast<const M*>(payload.object) : nullptr;
  }

  std::shared_ptr<detail::Mail> mail;  ///< For the library.
};

/// Tells a subscriber, in their place, of publications that it did not get. To hear of them, list it in `Handles`.
struct Missed {
  std::string topic;  ///< Or a pattern, if it is not known which of its topics they had.
  std::uint64_t count = 0;

  /// False if nobody can know how many there were: at least `count`, and perhaps none more.
  bool exact = true;

  ASKBUS_MESSAGE("askbus.Missed", topic, count, exact);
};

}  // namespace askbus
