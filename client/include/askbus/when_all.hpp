#pragma once

#include <askbus/future.hpp>

namespace askbus {
namespace detail {

/// Has `whole` end with the first error of its parts, or when they all have values.
void start_join(const std::shared_ptr<Pending>& whole);

/// Ends when its parts have. `collect` gathers their values, for whoever takes this one's.
template <class T, class Collect>
class Joined final : public Outcome<T> {
 public:
  Joined(std::vector<std::shared_ptr<Pending>> parts, Collect collect)
      : parts_(std::move(parts)), collect_(std::move(collect)) {}

  Stored<T> take() override {
    this->claim_value();
    return collect_();
  }

 private:
  [[nodiscard]] std::span<const std::shared_ptr<Pending>> parts() const override { return parts_; }

  std::vector<std::shared_ptr<Pending>> parts_;
  Collect collect_;
};

template <class T, class Collect>
std::shared_ptr<Outcome<T>> join(std::vector<std::shared_ptr<Pending>> parts, Collect collect) {
  auto whole = std::make_shared<Joined<T, Collect>>(std::move(parts), std::move(collect));
  start_join(whole);
  return whole;
}

template <class F>
using ValueOf = typename std::remove_cvref_t<F>::Value;

template <class F>
concept AnyFuture = std::derived_from<std::remove_cvref_t<F>, Future<ValueOf<F>>>;

}  // namespace detail

/// All the replies, in the order of `futures`; for futures of void, nothing. It fails as soon as one of them does,
/// and the others go on. Cancelling it cancels them all.
template <detail::AnyFuture F>
auto when_all(const std::vector<F>& futures) {
  using T = typename F::Value;
  using All = std::conditional_t<std::is_void_v<T>, void, std::vector<detail::Stored<T>>>;
  std::vector<std::shared_ptr<detail::Outcome<T>>> states;
  states.reserve(futures.size());
  for (const F& future : futures) states.push_back(future.state());
  return Future<All>(detail::join<All>({states.begin(), states.end()}, [states] {
    detail::Stored<All> values;
    if constexpr (!std::is_void_v<T>) {
      values.reserve(states.size());
      for (const auto& state : states) values.push_back(state->take());
    }
    return values;
  }));
}

/// The same for futures of different types, as a tuple. A future of void gives a std::monostate.
template <detail::AnyFuture... Futures>
auto when_all(Futures&&... futures) {
  using All = std::tuple<detail::Stored<detail::ValueOf<Futures>>...>;
  return detail::FutureFor<All, Futures...>(
      detail::join<All>({futures.state()...}, [... states = futures.state()] { return All{states->take()...}; }));
}

}  // namespace askbus
