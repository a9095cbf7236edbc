#include <askbus/testkit/captured_log.hpp>

#include <mutex>

namespace askbus::testkit {

struct CapturedLog::Lines {
  std::mutex mutex;
  std::string text;
};

CapturedLog::CapturedLog() : lines_(std::make_shared<Lines>()) {}

LogSink CapturedLog::sink() const {
  return [lines = lines_](LogLevel /*level*/, std::string_view line) {
    const std::scoped_lock lock(lines->mutex);
    lines->text.append(line).push_back('\n');
  };
}

std::string CapturedLog::text() const {
  const std::scoped_lock lock(lines_->mutex);
  return lines_->text;
}

}  // namespace askbus::testkit
