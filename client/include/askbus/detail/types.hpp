// From C++ values to Payloads and back.
#pragma once

#include <askbus/detail/decoder.hpp>
#include <askbus/detail/encoder.hpp>
#include <askbus/detail/heap_estimate.hpp>
#include <askbus/detail/mail.hpp>
#include <askbus/raw_message.hpp>

namespace askbus {
template <class T>
class Stream;
}

namespace askbus::detail {

template <class T>
concept Named = requires { Description<T>::askbus_type_name(); };

/// A message that can cross to another env. Any other struct can be sent only within one.
template <class M>
concept Portable = Named<M> || std::same_as<M, std::string> || std::same_as<M, RawMessage>;

/// What `send` makes of its argument: text of any kind becomes a std::string.
template <class Argument>
using MessageOf =
    std::conditional_t<std::is_convertible_v<Argument, std::string_view> && !Named<std::decay_t<Argument>>, std::string,
                       std::decay_t<Argument>>;

template <class M>
struct ReplyTo : std::conditional<std::same_as<M, std::string>, std::string, NoReply> {};
template <class M>
  requires(!IsAdapted<M> && requires { typename M::Reply; })
struct ReplyTo<M> : std::type_identity<typename M::Reply> {};

template <class M>
  requires requires { typename Adapted<M>::AskbusReply; }
struct ReplyTo<M> : std::type_identity<typename Adapted<M>::AskbusReply> {};

template <class M>
using ReplyOf = typename ReplyTo<M>::type;

/// `void`, as something that can be stored.
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
constexpr std::string_view compilers_name() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  const std::size_t start = signature.find("T = ") + 4;
  return signature.substr(start, std::min(signature.find(';', start), signature.size() - 1) - start);
}

template <class T, bool portable>
constexpr std::string_view name_of() {
  if constexpr (Named<T>) {
    static_assert(
        !Description<T>::askbus_type_name().empty() && Description<T>::askbus_type_name().size() <= max_name_length,
        "askbus: a message's type name must be from 1 to 255 bytes long");
    return Description<T>::askbus_type_name();
  } else if constexpr (std::same_as<T, std::string>) {
    return "string";
  } else {
    return portable ? "" : compilers_name<T>();
  }
}

template <class T, bool portable>
constexpr Type describe() {
  Type type{.name = name_of<T, portable>()};
  if constexpr (portable && !std::same_as<T, RawMessage>) {
    type.encode = [](Encoder& encoder, const void* object) { encoder.write(*static_cast<const T*>(object)); };
  }
  if constexpr (is_a<T, Stream>) {
    type.keep_until_end = [](void* object, std::shared_ptr<const Origin> origin) {
      static_cast<T*>(object)->keep_until_end(std::move(origin));
    };
  }
#ifdef __cpp_rtti
  if constexpr (!portable) type.local_id = &typeid(T);
#endif
  return type;
}

template <class T, bool portable>
inline constexpr Type reply_type = describe<T, portable>();

template <class M>
std::unique_ptr<Mail> box(void* object);

template <class M>
constexpr Type describe_message(Type type) {
  type.box = &box<M>;
  type.size = sizeof(M);
  if constexpr (MayOwnMemory<M> && !std::same_as<M, RawMessage>) {
    type.heap_size = [](const void* object) {
      HeapEstimate estimate(Portable<M>);
      estimate.add(*static_cast<const M*>(object));
      return estimate.bytes();
    };
  }
  return type;
}

template <class M>
inline constexpr Type message_type = describe_message<M>(describe<M, Portable<M>>());

template <class T>
Payload payload_of(T& value, const Type& type) {
  if constexpr (std::same_as<T, RawMessage>) {
    return {.name = value.type, .body = value.bytes, .streams = value.streams.empty() ? nullptr : &value.streams};
  } else {
    return {.name = type.name, .type = &type, .object = std::addressof(value)};
  }
}

template <class M>
std::unique_ptr<Mail> box(void* object) {
  class Box final : public Mail {
   public:
    explicit Box(M&& message) : message_(std::move(message)) {}
    Payload front() override { return payload_of(message_, message_type<M>); }

   private:
    M message_;
  };
  // NOLINTNEXTLINE(modernize-make-unique): a unique_ptr of each Box would take a tenth of the time to compile
  return std::unique_ptr<Mail>(new Box(std::move(*static_cast<M*>(object))));
}

/// Appends the payload's object to `body`, and moves its streams to `streams`, if any are allowed. Throws bad_message
/// or too_large.
void encode(const Payload& payload, Buffer& body, Streams* streams);

/// Reads the payload's body, or that of an object of another type. Throws bad_message.
void decode(const Payload& payload, Runtime* runtime, Decoder::Place place);

template <class T>
T decoded(const Payload& payload, Runtime* runtime) {
  T value{};
  decode(payload, runtime, Decoder::Place(std::addressof(value)));
  return value;
}

/// A copy of the payload, encoded if it was not. Throws bad_message.
RawMessage to_raw(const Payload& payload);

[[noreturn]] void throw_local_only(std::string_view type_name);

/// The payload as a T: moved if it is one, and otherwise decoded. Throws bad_message.
template <class T, bool portable>
T take(const Payload& payload, const Type& type, Runtime* runtime) {
  if constexpr (std::same_as<T, RawMessage>) {
    return to_raw(payload);
  } else {
    if (describes(payload.type, type)) return std::move(*static_cast<T*>(payload.object));
    if constexpr (portable) {
      return decoded<T>(payload, runtime);
    } else {
      throw_local_only(type.name);
    }
  }
}

/// The env of the endpoint whose turn this thread is running, if any.
Runtime* current_runtime();

}  // namespace askbus::detail

namespace askbus {

template <class T>
RawMessage RawMessage::from(T value) {
  detail::MessageOf<T> owned(std::move(value));
  return detail::to_raw(detail::payload_of(owned, detail::reply_type<decltype(owned), true>));
}

template <class T>
T RawMessage::as() const {
  return detail::decoded<T>({.body = bytes, .streams = &streams}, detail::current_runtime());
}

}  // namespace askbus
