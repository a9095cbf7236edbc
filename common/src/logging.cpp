#include <askbus/logging.hpp>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

namespace askbus {

LogSink log_to_stderr(const std::string& name, LogLevel threshold) {
  auto logger = std::make_shared<spdlog::logger>(printable(name), std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_level(spdlog::level::debug);
  return [logger, threshold](LogLevel level, std::string_view line) {
    constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
    if (level >= threshold) logger->log(levels.at(static_cast<std::size_t>(level)), line);
  };
}

}  // namespace askbus
