#pragma once

#include <askbus/rpc_endpoint.hpp>

namespace askbus {

/// Of an entity's state, encoded.
inline constexpr std::size_t max_state_size = mib;

namespace cluster {

class Activation;

/// What Entity has whatever its state.
class EntityBase : public RpcEndpoint {
 public:
  /// Empty for a singleton.
  [[nodiscard]] std::string_view key() const;
  /// Greater than that of any earlier owner. Another system can refuse what comes with a lower one than it has seen.
  [[nodiscard]] std::uint64_t fencing_token() const;
  /// Completes when the state as it is now has been stored. A reply waits for that by itself.
  [[nodiscard]] Future<void> stored();

 protected:
  EntityBase();
  /// Null for one that no Cluster has made.
  [[nodiscard]] void* hosted_state() const;

 private:
  Activation* activation_;
};

}  // namespace cluster

/// An endpoint for one key, alive in one place at most, whose state outlives its process. `State` is anything that
/// could be a message's field. One that setup_endpoint() makes, as in a test, starts afresh and stores nothing.
template <class State = std::monostate>
class Entity : public cluster::EntityBase {
 public:
  using EntityState = State;

  /// It is there from the constructor on. What a handler has changed is undone if it crashes.
  State& state() { return state_; }
  [[nodiscard]] const State& state() const { return state_; }

 private:
  std::unique_ptr<State> own_ = hosted_state() == nullptr ? std::make_unique<State>() : nullptr;
  State& state_ = own_ ? *own_ : *static_cast<State*>(hosted_state());
};

namespace cluster {

/// How to make the entities of one class.
struct Recipe {
  std::shared_ptr<detail::Factory> factory;
  const detail::Type* state_type;
  std::shared_ptr<void> (*make_state)();
  void (*decode_state)(void* state, std::string_view bytes, detail::Runtime& runtime);
};

template <class T>
struct StateOf : std::type_identity<std::monostate> {};
template <class T>
  requires requires { typename T::EntityState; }
struct StateOf<T> : std::type_identity<typename T::EntityState> {};

template <class T, class... Arguments>
Recipe recipe_for(Arguments&&... arguments) {
  static_assert(
      (detail::can_be_copied<std::decay_t<Arguments>> && ...),
      "askbus: each entity gets a copy of the arguments. Pass one that cannot be copied in a std::shared_ptr");
  using State = typename StateOf<T>::type;
  return {.factory = detail::make_factory<T>(std::forward<Arguments>(arguments)...),
          .state_type = &detail::reply_type<State, true>,
          .make_state = []() -> std::shared_ptr<void> { return std::make_shared<State>(); },
          .decode_state =
              [](void* state, std::string_view bytes, detail::Runtime& runtime) {
                *static_cast<State*>(state) = detail::decoded<State>({.body = bytes}, &runtime);
              }};
}

}  // namespace cluster
}  // namespace askbus
