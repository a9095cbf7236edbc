#pragma once

#include <askbus/selection.hpp>

#include <variant>

namespace askbus {

/// The message types that an endpoint takes: `using Handles = Messages<A, B>;`.
template <class... Types>
struct Messages {};

/// A ref or a selection that takes only the types of `Api`, a `Messages<...>`. It can be a message's field.
///
///     using GreeterApi = askbus::Messages<Greet, Leave>;
///     askbus::Typed<GreeterApi> greeter = ref.as<GreeterApi>();
template <class Api>
class Typed : public detail::Callable<Typed<Api>> {
  static_assert(detail::is_a<Api, Messages>, "askbus: Typed takes a list of types, as in Typed<Messages<A, B>>");

 public:
  /// To nobody.
  Typed() = default;
  explicit Typed(RpcEndpointRef ref) : to_(std::move(ref)) {}
  explicit Typed(Selection selection) : to_(std::move(selection)) {}
  template <class Other>
  explicit Typed(Typed<Other> other) : to_(std::move(other.to_)) {}

  /// The ref, for watch() or stop(). It is empty if this is a selection.
  [[nodiscard]] RpcEndpointRef ref() const {
    const auto* ref = std::get_if<RpcEndpointRef>(&to_);
    return ref != nullptr ? *ref : RpcEndpointRef();
  }

  /// As Selection::with_key.
  [[nodiscard]] Typed with_key(std::string_view key) const {
    const auto* selection = std::get_if<Selection>(&to_);
    if (selection == nullptr) throw Error(ErrorCode::invalid_argument, "with_key is for a service, not for a ref");
    return Typed(selection->with_key(key));
  }

  [[nodiscard]] std::string uri() const {
    return std::visit([](const auto& to) { return to.uri(); }, to_);
  }

  explicit operator bool() const { return std::holds_alternative<Selection>(to_) || static_cast<bool>(ref()); }

  // For the library.

  detail::Target& settings() {
    return std::visit([](auto& to) -> detail::Target& { return to.settings(); }, to_);
  }

  [[nodiscard]] std::vector<detail::Target> targets() const {
    return std::visit([](const auto& to) { return to.targets(); }, to_);
  }

  template <class M>
  bool post(M&& message, const auto& pending, detail::Target::IfFull if_full) const {
    static_assert(lists<detail::MessageOf<M>>(Api()),
                  "askbus: this type is not in the Typed's Messages<...>. Add it there, or post one that is");
    return std::visit([&](const auto& to) { return to.post(std::forward<M>(message), pending, if_full); }, to_);
  }

 private:
  template <class>
  friend class Typed;
  friend struct detail::Codec<Typed>;

  template <class M, class... Types>
  static constexpr bool lists(Messages<Types...> /*api*/) {
    return (std::same_as<M, Types> || ...);
  }

  std::variant<RpcEndpointRef, Selection> to_;
};

template <class Api>
struct detail::Codec<Typed<Api>> {
  static constexpr Shape shape() { return {"ref"}; }
  static std::size_t heap_size(const Typed<Api>& /*typed*/) { return 0; }

  static void write(Encoder& encoder, const Typed<Api>& typed) {
    const auto* selection = std::get_if<Selection>(&typed.to_);
    selection != nullptr ? encoder.write(selection->encode()) : encoder.write(typed.ref());
  }

  static void read(Decoder& decoder, Typed<Api>& typed) {
    if (Reader(decoder.in()).next().kind != Item::Kind::array)
      return decoder.read_part(Decoder::Place(&typed.to_.template emplace<RpcEndpointRef>()));
    Selection::Encoded selection;
    decoder.read_part(Decoder::Place(&selection));
    typed.to_ = Selection::decode(decoder.runtime(), selection);
  }
};

}  // namespace askbus
