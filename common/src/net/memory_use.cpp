#include "net/memory_use.hpp"

#include <askbus/limits.hpp>

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <sstream>

#include "text.hpp"

namespace askbus::net {
namespace {

/// A count of pages from a file in /proc, in bytes. Fields are counted from 0, after the name in brackets, if any.
std::optional<std::uint64_t> pages_in(const std::string& path, int field) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  if (!file) return std::nullopt;
  std::string text(kib, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  for (std::string skipped; field > 0; --field) fields >> skipped;
  std::uint64_t pages = 0;
  if (!(fields >> pages)) return std::nullopt;
  return pages * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
}

/// Without /proc, or a descriptor to read it with, the peak has to do.
std::uint64_t resident_size() {
  if (const std::optional<std::uint64_t> now = pages_in("/proc/self/statm", 1)) return *now;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_maxrss) * kib;
}

}  // namespace

MemoryUse MemoryUse::measure(pid_t io_thread, std::uint64_t explained) {
  constexpr int minor_faults = 7;
  return {.resident = resident_size(),
          .touched = pages_in(concat("/proc/self/task/", io_thread, "/stat"), minor_faults),
          .explained = explained};
}

std::uint64_t MemoryUse::unexplained_since(const MemoryUse& before) const {
  // More than a listener's queues hold. With no end to it, a peer could hide any growth behind honest traffic.
  constexpr std::uint64_t most_explained = 256 * mib;
  std::uint64_t growth = resident - std::min(resident, before.resident);
  if (touched && before.touched) growth = std::min(growth, *touched - *before.touched);  // The rest is the program's.
  return growth - std::min({growth, explained - before.explained, most_explained});
}

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace askbus::net
