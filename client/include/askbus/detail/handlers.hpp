// Finds an endpoint's handlers by their signatures.
#pragma once

#include <askbus/detail/endpoint_class.hpp>

namespace askbus {
template <class... Types>
struct Messages;
}

namespace askbus::detail {

/// What a handler is called with: an rvalue, unless it takes the message by non-const reference.
template <class E, class M>
using SentAs = std::conditional_t<requires(E& e) { e.receive(std::declval<M>()); }, M&&, M&>;

template <class E, class M, class... More>
using AskedAs =
    std::conditional_t<requires(E& e) { e.receive_and_reply(std::declval<M>(), std::declval<More>()...); }, M&&, M&>;

template <class E, class M>
concept Receives = requires(E& e) { e.receive(std::declval<SentAs<E, M>>()); };

template <class E, class M, class... More>
concept Replies =
    requires(E& e) { e.receive_and_reply(std::declval<AskedAs<E, M, More...>>(), std::declval<More>()...); };

template <class M>
M open(Delivery& delivery) {
  M message = take<M, Portable<M>>(delivery.payload, message_type<M>, delivery.runtime);
  delivery.opened = true;
  return message;
}

template <class M>
M& open_and_keep(Delivery& delivery) {
  auto message = std::make_shared<M>(open<M>(delivery));
  delivery.handling.message = message;
  return *message;
}

template <class R, bool portable>
void reply_with(Stored<R>& value, const HandlerExit& exit) {
  exit.returned(payload_of(value, reply_type<Stored<R>, portable>));
}

template <class R, bool portable>
void reply_with_returned(PromiseBase& promise, const HandlerExit& exit) {
  reply_with<R, portable>(*static_cast<Returns<R>&>(promise).value, exit);
}

template <class E, class M>
void call_receive(RpcEndpoint& base, Delivery& delivery) {
  E& endpoint = static_cast<E&>(base);
  using Passed = SentAs<E, M>;
  using Returned = decltype(endpoint.receive(std::declval<Passed>()));
  if constexpr (std::same_as<Returned, Task<>>) {
    delivery.coroutine = endpoint.receive(static_cast<Passed>(open_and_keep<M>(delivery))).release();
  } else {
    static_assert(std::is_void_v<Returned>,
                  "askbus: receive must return void or Task<>. To answer, write receive_and_reply");
    M message = open<M>(delivery);
    endpoint.receive(static_cast<Passed>(message));
  }
}

template <class E, class M>
void call_receive_and_reply(RpcEndpoint& base, Delivery& delivery) {
  E& endpoint = static_cast<E&>(base);
  using R = ReplyOf<M>;
  using Passed = AskedAs<E, M>;
  using Returned = decltype(endpoint.receive_and_reply(std::declval<Passed>()));
  if constexpr (std::same_as<Returned, Task<R>>) {
    delivery.coroutine = endpoint.receive_and_reply(static_cast<Passed>(open_and_keep<M>(delivery))).release();
    delivery.finish = &reply_with_returned<R, Portable<M>>;
  } else if constexpr (std::is_convertible_v<Returned, R>) {
    // A Stream may be a coroutine too.
    decltype(auto) message = [&]() -> decltype(auto) {
      if constexpr (is_a<R, Stream>) {
        return open_and_keep<M>(delivery);
      } else {
        return open<M>(delivery);
      }
    }();
    Stored<R> value = [&]() -> Stored<R> {
      if constexpr (std::is_void_v<R>) {
        endpoint.receive_and_reply(static_cast<Passed>(message));
        return {};
      } else {
        return endpoint.receive_and_reply(static_cast<Passed>(message));
      }
    }();
    reply_with<R, Portable<M>>(value, delivery.handling.exit);
  } else {
    static_assert(!std::same_as<M, M>, "askbus: receive_and_reply(M) must return M::Reply or Task<M::Reply>");
  }
}

template <class E, class M>
void call_with_responder(RpcEndpoint& base, Delivery& delivery) {
  E& endpoint = static_cast<E&>(base);
  using R = ReplyOf<M>;
  using Passed = AskedAs<E, M, Responder<R>>;
  static_assert(std::is_void_v<decltype(endpoint.receive_and_reply(std::declval<Passed>(), Responder<R>()))>,
                "askbus: receive_and_reply(M, Responder<M::Reply>) must return void");
  M message = open<M>(delivery);
  endpoint.receive_and_reply(static_cast<Passed>(message),
                             Responder<R>(delivery.defer(reply_type<Stored<R>, Portable<M>>)));
}

template <class E, class M>
constexpr Handler handler_for() {
  constexpr bool asked = !std::same_as<ReplyOf<M>, NoReply>;
  constexpr bool replies = asked && Replies<E, M>;
  constexpr bool responds = asked && Replies<E, M, Responder<ReplyOf<M>>>;
  constexpr bool either_way =
      std::same_as<M, std::string> || std::same_as<M, RawMessage> || (IsAdapted<M> && std::is_void_v<ReplyOf<M>>);
  static_assert(asked || Receives<E, M>,
                "askbus: a type in Handles has no handler. Write a public `void receive(M)`; "
                "or, for it to be asked, give it a Reply");
  static_assert(!asked || replies || responds || (either_way && Receives<E, M>),
                "askbus: a type in Handles has a Reply and no handler. Write a public `M::Reply receive_and_reply(M)`");
  static_assert(!(replies && responds), "askbus: write receive_and_reply with a Responder or without one, not both");

  Handler handler{.type = std::same_as<M, RawMessage> ? nullptr : &message_type<M>,
                  .receive = {},
                  .receive_and_reply = {},
                  .signature = signature_of<M>()};
  if constexpr (Receives<E, M>) handler.receive = &call_receive<E, M>;
  if constexpr (replies) handler.receive_and_reply = &call_receive_and_reply<E, M>;
  if constexpr (responds) handler.receive_and_reply = &call_with_responder<E, M>;
  return handler;
}

template <class E, class... Types>
constexpr auto handlers_for(std::type_identity<Messages<Types...>> /*handles*/) {
  constexpr auto names_differ = [] {
    std::array<std::string_view, sizeof...(Types)> names{name_of<Types, Portable<Types>>()...};
    std::ranges::sort(names);
    return std::ranges::adjacent_find(names) == names.end();
  };
  static_assert(names_differ(), "askbus: two types in Handles have the same type name");
  return std::array<Handler, sizeof...(Types)>{handler_for<E, Types>()...};
}

template <class E>
inline constexpr auto handlers_of = handlers_for<E>(std::type_identity<typename E::Handles>());

}  // namespace askbus::detail
