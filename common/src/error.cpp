#include <askbus/error.hpp>

#include <algorithm>
#include <array>

namespace askbus {
namespace {

constexpr auto code_names = std::to_array<std::string_view>(
    {"not_found", "stopped", "unhandled", "bad_message", "too_large", "overloaded", "timeout", "cancelled",
     "unreachable", "denied", "name_taken", "handler_failed", "refused", "shutting_down", "invalid_argument"});
static_assert(code_names.size() == static_cast<std::size_t>(ErrorCode::invalid_argument) + 1);

}  // namespace

std::string_view to_string(ErrorCode code) { return code_names.at(static_cast<std::size_t>(code)); }

std::optional<ErrorCode> parse_error_code(std::string_view name) {
  const auto* found = std::ranges::find(code_names, name);
  if (found == code_names.end()) return std::nullopt;
  return static_cast<ErrorCode>(found - code_names.begin());
}

std::ostream& operator<<(std::ostream& out, ErrorCode code) { return out << to_string(code); }

// The base keeps the text too, but under a count that ThreadSanitizer cannot see, and errors pass between threads.
struct Error::Words {
  std::string text;
  std::string refusal_code = {};
  std::string refusal_text = {};
};

Error::Error(ErrorCode code, const std::string& text, bool may_have_run)
    : std::runtime_error(text),
      code_(code),
      may_have_run_(may_have_run),
      words_(std::make_shared<Words>(Words{text})) {}

const char* Error::what() const noexcept { return words_->text.c_str(); }
std::string_view Error::refusal_code() const noexcept { return words_->refusal_code; }
std::string_view Error::refusal_text() const noexcept { return words_->refusal_text; }

Error Error::reworded(const std::string& text, bool may_have_run) const {
  Error error(code_, text, may_have_run);
  if (code_ == ErrorCode::refused)
    error.words_ = std::make_shared<Words>(Words{text, words_->refusal_code, words_->refusal_text});
  return error;
}

Refusal::Refusal(std::string_view code, std::string_view text)
    : Error(ErrorCode::refused, "refused (" + std::string(code) + "): " + std::string(text), true) {
  words_ = std::make_shared<Words>(Words{words_->text, std::string(code), std::string(text)});
}

}  // namespace askbus
