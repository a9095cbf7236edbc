// Finds an endpoint's hooks, and builds its objects. Included at the end of rpc_endpoint.hpp.
#pragma once

#include <askbus/detail/handlers.hpp>
#include <askbus/rpc_endpoint.hpp>

namespace askbus::detail {

template <class Returned, bool may_suspend>
concept HookResult = std::is_void_v<Returned> || (may_suspend && std::same_as<Returned, Task<>>);

// A class's own hook hides RpcEndpoint's, so a wrong or private one makes the call invalid, and is never skipped.
#define ASKBUS_HOOK(name, may_suspend, signature)                                                  \
  []([[maybe_unused]] RpcEndpoint& base, [[maybe_unused]] const auto&... arguments) -> Coroutine { \
    constexpr bool fits = requires(E& e) {                                                         \
      { e.name(arguments...) } -> HookResult<may_suspend>;                                         \
    };                                                                                             \
    static_assert(fits, "askbus: this hook must be public, and be " signature);                    \
    if constexpr (!fits) {                                                                         \
    } else if constexpr (std::is_void_v<decltype(static_cast<E&>(base).name(arguments...))>) {     \
      static_cast<E&>(base).name(arguments...);                                                    \
    } else {                                                                                       \
      return static_cast<E&>(base).name(arguments...).release();                                   \
    }                                                                                              \
    return {};                                                                                     \
  }

#define ASKBUS_INHERITS(name) requires { requires std::same_as<decltype(&E::name), decltype(&RpcEndpoint::name)>; }

template <class E>
inline constexpr EndpointClass class_of{
    .name = compilers_name<E>(),
    .handlers = handlers_of<E>,
    .on_start = ASKBUS_HOOK(on_start, true, "`void on_start()` or `Task<> on_start()`"),
    .on_stop = ASKBUS_HOOK(on_stop, false, "`void on_stop()`"),
    .on_error = ASKBUS_HOOK(on_error, false, "`void on_error(const std::exception&)`"),
    .pre_restart = ASKBUS_HOOK(pre_restart, false, "`void pre_restart(const std::exception&, std::string_view)`"),
    .post_restart = ASKBUS_HOOK(post_restart, true, "`void post_restart(const std::exception&)`"),
    .on_terminated = ASKBUS_HOOK(on_terminated, true, "`void on_terminated(const askbus::Terminated&)`"),
    .on_connected = ASKBUS_HOOK(on_connected, true, "`void on_connected(const askbus::EnvId&)`"),
    .on_disconnected = ASKBUS_HOOK(on_disconnected, true, "`void on_disconnected(const askbus::EnvId&)`"),
    .on_network_error = ASKBUS_HOOK(on_network_error, true, "`void on_network_error(const askbus::Error&)`"),
    .hears_network =
        !(ASKBUS_INHERITS(on_connected) && ASKBUS_INHERITS(on_disconnected) && ASKBUS_INHERITS(on_network_error))};

#undef ASKBUS_HOOK
#undef ASKBUS_INHERITS

template <class T>
inline constexpr bool can_be_copied = std::is_copy_constructible_v<T>;

// A standard container claims that it can be copied whatever it holds.
template <template <class...> class Holder, class... Held>
  requires Container<Holder<Held...>> || Tuple<Holder<Held...>> || is_a<Holder<Held...>, std::optional>
inline constexpr bool can_be_copied<Holder<Held...>> =
    std::is_copy_constructible_v<Holder<Held...>> && (can_be_copied<Held> && ...);

template <class E, class... Arguments>
class FactoryOf final : public Factory {
 public:
  explicit FactoryOf(std::tuple<Arguments...> arguments) : arguments_(std::move(arguments)) {}

  [[nodiscard]] const EndpointClass& endpoint_class() const override { return class_of<E>; }
  [[nodiscard]] bool can_rebuild() const override { return copyable; }

  std::unique_ptr<RpcEndpoint> build() override {
    return std::apply([](Arguments&... stored) { return std::make_unique<E>(pass(stored)...); }, arguments_);
  }

 private:
  static constexpr bool copyable = (can_be_copied<Arguments> && ...);

  template <class Argument>
  static decltype(auto) pass(Argument& stored) {
    if constexpr (!copyable) {
      return std::move(stored);
    } else if constexpr (std::is_constructible_v<E, const Arguments&...>) {
      return std::as_const(stored);
    } else {
      return Argument(stored);
    }
  }

  std::tuple<Arguments...> arguments_;
};

template <class E, class... Arguments>
std::unique_ptr<Factory> make_factory(Arguments&&... arguments) {
  static_assert(std::derived_from<E, RpcEndpoint>, "askbus: an endpoint must derive publicly from askbus::RpcEndpoint");
  static_assert(std::is_constructible_v<E, std::decay_t<Arguments>...>,
                "askbus: the endpoint has no public constructor for these arguments. They are stored by value, so "
                "pass a reference as std::ref(x)");
  if constexpr (std::derived_from<E, RpcEndpoint>) {
    // Named here, so that an error in a handler or hook leads back to the caller's line.
    [[maybe_unused]] constexpr const EndpointClass& checked = class_of<E>;
  }
  return std::make_unique<FactoryOf<E, std::decay_t<Arguments>...>>(
      std::tuple<std::decay_t<Arguments>...>(std::forward<Arguments>(arguments)...));
}

}  // namespace askbus::detail
