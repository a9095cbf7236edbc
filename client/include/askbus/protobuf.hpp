// Protobuf messages as messages, replies and fields. Include it before any use of one, and link protobuf yourself.
#pragma once

#include <askbus/detail/types.hpp>

#include <google/protobuf/message_lite.h>

#include <limits>

/// Outside any namespace: makes a protobuf type a message, under its full name. Without a reply it can only be sent.
/// A type that is only a reply or a field needs no macro.
///
///     ASKBUS_PROTO(shop::Request, shop::Reply);
#define ASKBUS_PROTO(Type, ...)                                            \
  template <>                                                              \
  struct askbus::detail::Adapted<Type> {                                   \
    __VA_OPT__(using AskbusReply = __VA_ARGS__;)                           \
    static constexpr std::string_view askbus_type_name() { return #Type; } \
  }

namespace askbus::detail {

template <class T>
concept Protobuf = std::derived_from<T, google::protobuf::MessageLite>;

/// As a msgpack binary that holds its own encoding.
template <Protobuf T>
struct Codec<T> {
  static constexpr Shape shape() { return {"protobuf"}; }
  static std::size_t heap_size(const T& message) { return message.ByteSizeLong(); }

  static void write(Encoder& encoder, const T& message) {
    if (!message.IsInitialized())
      throw Error(ErrorCode::bad_message, "it lacks required fields: " + message.InitializationErrorString());
    const std::size_t size = message.ByteSizeLong();
    if (size > largest_max_message_size) throw Error(ErrorCode::too_large, "the protobuf message is over 1 GiB");
    message.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(encoder.out().binary_to_fill(size)));
  }

  static void read(Decoder& decoder, T& message) {
    const std::string_view bytes = decoder.in().bytes();
    if (!message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) || !message.IsInitialized())
      Decoder::fail("it is not a protobuf " + std::string(message.GetTypeName()));
  }
};

/// Protobuf tells a type's full name only when the program runs.
template <Protobuf T>
Type with_full_name(Type type) {
  static const std::string name(T().GetTypeName());
  type.name = name;
  return type;
}

template <Protobuf T>
  requires Named<T>
inline const Type message_type<T> = with_full_name<T>(describe_message<T>(describe<T, true>()));

template <Protobuf T>
inline const Type reply_type<T, true> = with_full_name<T>(describe<T, true>());

}  // namespace askbus::detail
