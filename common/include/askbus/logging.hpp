#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace askbus {

enum class LogLevel : std::uint8_t { debug, info, warning, error };

/// Takes one line of log, free of control characters. Any thread may call it, and it must not block or throw.
using LogSink = std::function<void(LogLevel, std::string_view line)>;

/// A sink that writes lines of `threshold` and above to standard error, under `name`.
LogSink log_to_stderr(const std::string& name, LogLevel threshold);

/// `text` with control characters and invalid UTF-8 written as `\xNN`, so that it is safe in a log or a terminal.
std::string printable(std::string_view text);

}  // namespace askbus
