// Include it once in a fuzz target, and define askbus::fuzz::try_input.
#pragma once

#include <askbus/error.hpp>
#include <askbus/logging.hpp>

#include <cstdio>
#include <cstdlib>

namespace askbus::fuzz {

void try_input(std::string_view input);

inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", rule);
  std::abort();
}

/// What `read` returns, or nothing if it refuses its input in the one way that it may.
template <class Read>
auto unless_refused(const Read& read, ErrorCode code = ErrorCode::bad_message) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error& why) {
    require(why.code() == code, "bad input is refused with the code for it");
    require(printable(why.what()) == why.what(), "a refusal is safe to print");
    return std::nullopt;
  }
}

}  // namespace askbus::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers,readability-identifier-naming): libFuzzer's entry point
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  askbus::fuzz::try_input({data, size});
  return 0;
}
