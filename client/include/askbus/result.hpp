#pragma once

#include <askbus/error.hpp>

#include <type_traits>
#include <utility>
#include <variant>

namespace askbus {
namespace detail {

/// How an ask's Error is thrown at its caller. One that escapes a handler is an answer, not a crash.
class AskFailed final : public Error {
 public:
  explicit AskFailed(const Error& error) : Error(error) {}
};

}  // namespace detail

/// How an ask ended: with its reply or with an Error.
template <class T>
class Result {
  using Value = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

 public:
  Result(std::in_place_t /*tag*/, Value value) : outcome_(std::in_place_index<0>, std::move(value)) {}
  explicit Result(const Error& error) : outcome_(std::in_place_index<1>, error) {}

  [[nodiscard]] bool has_value() const noexcept { return outcome_.index() == 0; }
  explicit operator bool() const noexcept { return has_value(); }

  /// Throws the Error, if there is one.
  Value& value() & { return checked(outcome_); }
  const Value& value() const& { return checked(outcome_); }
  Value value() && { return std::move(value()); }

  [[nodiscard]] const Error& error() const {
    if (has_value()) throw Error(ErrorCode::invalid_argument, "error() of a Result that has a value");
    return std::get<1>(outcome_);
  }

 private:
  static auto& checked(auto& outcome) {
    if (outcome.index() != 0) throw detail::AskFailed(std::get<1>(outcome));
    return std::get<0>(outcome);
  }

  std::variant<Value, Error> outcome_;
};

}  // namespace askbus
