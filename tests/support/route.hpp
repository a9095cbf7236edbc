#pragma once

#include <askbus/askbus.hpp>

#include <array>
#include <ostream>

namespace askbus::test {

/// On the last two, the envs meet through a broker. They then talk in shared memory, or on a direct link.
enum class Route : std::uint8_t { local, direct, brokered, ring, introduced };

inline std::ostream& operator<<(std::ostream& out, Route route) {
  return out << std::array{"local", "direct", "brokered", "ring", "introduced"}.at(static_cast<std::size_t>(route));
}

inline bool is_shortcut(Route route) { return route >= Route::ring; }

inline void keep_to(Route route, EnvOptions& options) {
  options.shortcuts = is_shortcut(route);
  options.shared_memory = route == Route::ring;
}

inline SessionRoute route_between(const RpcEnv& from, std::string_view to) {
  const std::vector<SessionInfo> sessions = from.sessions();
  const auto found = std::ranges::find(sessions, to, &SessionInfo::env);
  return found != sessions.end() ? found->route : SessionRoute::none;
}

/// Keeps their session busy, with lookups that no endpoint sees, until it takes that route. Throws if it never does.
inline void talk_until(SessionRoute route, const RpcEnv& from, const std::string& to, const std::string& address = {}) {
  const Selection lookup = from.select(Uri{to, address, "/system/lookup"}.to_string());
  const TimePoint limit = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  do {
    lookup.identify().get();
    if (std::chrono::steady_clock::now() > limit)
      throw std::runtime_error("the route is never " + std::string(to_string(route)));
  } while (route_between(from, to) != route);
}

inline void move_to(Route route, const RpcEnv& from, const std::string& to) {
  if (is_shortcut(route))
    talk_until(route == Route::ring ? SessionRoute::shared_memory : SessionRoute::direct, from, to);
}

}  // namespace askbus::test
