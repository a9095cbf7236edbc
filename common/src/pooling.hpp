#pragma once

namespace askbus {

#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(*-reserved-identifier, *-macro-usage): g++ before 14
#endif

/// Reuse would hide a use after free from AddressSanitizer.
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
inline constexpr bool pools_memory = false;
#else
inline constexpr bool pools_memory = true;
#endif

}  // namespace askbus
