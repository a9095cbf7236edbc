#pragma once

#include <cstdlib>

namespace askbus::test {

/// Whether `tests/run.sh --full` asked for the long forms.
inline bool full() { return std::getenv("ASKBUS_FULL") != nullptr; }

/// A size for the short form, or for the long one.
template <class T>
T short_or_full(T short_form, T full_form) {
  return full() ? full_form : short_form;
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

}  // namespace askbus::test
