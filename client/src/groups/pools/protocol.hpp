// What the members of a work pool and their callers say to each other; docs/protocol.md is the reference.
#pragma once

#include <askbus/error.hpp>

#include <string_view>

namespace askbus::detail {

/// A pool's asks go to this path in the member's env, followed by the service's name, and with the member's uid.
inline constexpr std::string_view pools_path = "/pools/";

/// An ask for up to so many places, which is answered with how many its env may take, once that is at least one. It
/// gives back the places that its env has not used, so one for 0 does only that.
inline constexpr std::string_view reserve_type = "askbus.Reserve";

inline constexpr std::string_view no_place_code = "askbus.NoPlace";

inline Error no_place() { return Refusal(no_place_code, {}).reworded("the member is at its max_in_flight", false); }

inline bool is_no_place(const Error& why) { return !why.may_have_run() && why.refusal_code() == no_place_code; }

}  // namespace askbus::detail
