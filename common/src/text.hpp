// Pieces of error and log text.
#pragma once

#include <askbus/logging.hpp>
#include <askbus/time.hpp>

#include <string>
#include <string_view>
#include <type_traits>

namespace askbus {

/// The bytes in the UTF-8 character that `text` starts with, or 0 if it starts with none.
std::size_t utf8_length(std::string_view text);

/// Someone else's text, in quotes, printable and cut to a readable length.
std::string quote(std::string_view text);

/// "250 ms", "30 s".
std::string format_duration(Duration duration);

/// "100 bytes", "16 MiB".
std::string format_size(std::size_t bytes);

/// Writes as `%XX` every byte but letters, digits, `-._~` and those in `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = {});

/// A `%` that two hex digits do not follow stands for itself, so most names can be typed as they are.
std::string percent_decode(std::string_view text);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += std::string_view(part);
    }
  };
  (append(parts), ...);
  return text;
}

/// A LogSink that takes its line in parts and makes it printable. Any thread may use it.
class Log {
 public:
  explicit Log(LogSink sink) : sink_(std::move(sink)) {}

  void write(LogLevel level, const auto&... parts) const { sink_(level, printable(concat(parts...))); }
  void debug(const auto&... parts) const { write(LogLevel::debug, parts...); }
  void info(const auto&... parts) const { write(LogLevel::info, parts...); }
  void warning(const auto&... parts) const { write(LogLevel::warning, parts...); }
  void error(const auto&... parts) const { write(LogLevel::error, parts...); }

 private:
  LogSink sink_;
};

}  // namespace askbus
