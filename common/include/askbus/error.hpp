#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace askbus {

enum class ErrorCode : std::uint8_t {
  not_found,         ///< No env or endpoint has that name.
  stopped,           ///< The endpoint that the ref names has stopped.
  unhandled,         ///< The endpoint has no handler for that type.
  bad_message,       ///< A body could not be encoded, or does not fit its type.
  too_large,         ///< A body is over the size limit.
  overloaded,        ///< The target has no room.
  timeout,           ///< The time limit passed.
  cancelled,         ///< The caller withdrew the ask, or its endpoint is stopping.
  unreachable,       ///< There is no route to the env, or contact was lost. Not proof of death.
  denied,            ///< The caller may not do that.
  name_taken,        ///< A live env or endpoint has that name.
  handler_failed,    ///< The handler threw, or never answered.
  refused,           ///< The handler threw a Refusal.
  shutting_down,     ///< This env, or the target's, is shutting down.
  invalid_argument,  ///< The call itself is wrong.
};

std::string_view to_string(ErrorCode code);
std::optional<ErrorCode> parse_error_code(std::string_view name);
std::ostream& operator<<(std::ostream& out, ErrorCode code);

/// The one exception that askbus throws.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& text, bool may_have_run = false);

  // There is no move, since it would leave an error without words.
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;

  [[nodiscard]] const char* what() const noexcept override;

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

  /// False only when it is certain that no handler ran, so that trying again is safe.
  [[nodiscard]] bool may_have_run() const noexcept { return may_have_run_; }

  /// What the handler gave to Refusal. Empty for other errors.
  [[nodiscard]] std::string_view refusal_code() const noexcept;
  [[nodiscard]] std::string_view refusal_text() const noexcept;

  /// The same error, told another way.
  [[nodiscard]] Error reworded(const std::string& text, bool may_have_run) const;

 private:
  friend class Refusal;
  struct Words;

  ErrorCode code_;
  bool may_have_run_;
  std::shared_ptr<const Words> words_;  // Shared, so that copying an exception cannot throw.
};

/// A handler's "no". The caller gets ErrorCode::refused with the code and text, and supervision hears nothing.
class Refusal : public Error {
 public:
  Refusal(std::string_view code, std::string_view text);
  Refusal(long long code, std::string_view text) : Refusal(std::to_string(code), text) {}
  Refusal(ErrorCode code, std::string_view text) : Refusal(to_string(code), text) {}
};

}  // namespace askbus
