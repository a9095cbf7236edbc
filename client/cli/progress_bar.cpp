#include "progress_bar.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace askbus::cli {
namespace {

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

double in_mib(std::uint64_t bytes) { return static_cast<double>(bytes) / mib; }

}  // namespace

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputc('\n', stderr);
}

ProgressCallback ProgressBar::callback() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](Progress progress) { show(progress); };
}

void ProgressBar::show(Progress progress) {
  const TimePoint now = std::chrono::steady_clock::now();
  if (drawn_ && now - *drawn_ < std::chrono::milliseconds(100) && progress.done < progress.total) return;
  drawn_ = now;
  constexpr std::size_t cells = 24;
  const double fraction = progress.total == 0 ? 1 : in_mib(progress.done) / in_mib(progress.total);
  const std::string filled(static_cast<std::size_t>(fraction * cells), '#');
  std::array<char, 128> line{};
  std::snprintf(line.data(), line.size(), "%3d%% [%-*s] %.1f of %.1f MiB, %.1f MiB/s", static_cast<int>(fraction * 100),
                static_cast<int>(cells), filled.c_str(), in_mib(progress.done), in_mib(progress.total),
                in_mib(progress.done) / std::chrono::duration<double>(now - began_).count());
  // A line that wrapped could not be redrawn. The escape erases what is left of the last one.
  std::fprintf(stderr, "\r%.*s\x1b[K", static_cast<int>(terminal_width() - 1), line.data());
}

}  // namespace askbus::cli
