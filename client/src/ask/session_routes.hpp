#pragma once

#include <askbus/inspection.hpp>

#include <map>
#include <mutex>

namespace askbus::detail {

/// The route of each open session, for those who watch an env. Any thread may call it.
class SessionRoutes {
 public:
  void set(const std::string& env, std::uint64_t incarnation, SessionRoute route) {
    const std::scoped_lock lock(mutex_);
    routes_[{env, incarnation}] = route;
  }

  void remove(const std::string& env, std::uint64_t incarnation) {
    const std::scoped_lock lock(mutex_);
    routes_.erase({env, incarnation});
  }

  [[nodiscard]] std::size_t count() const {
    const std::scoped_lock lock(mutex_);
    return routes_.size();
  }

  [[nodiscard]] std::vector<SessionInfo> list(std::size_t limit = SIZE_MAX) const {
    const std::scoped_lock lock(mutex_);
    std::vector<SessionInfo> sessions;
    for (auto each = routes_.begin(); each != routes_.end() && sessions.size() < limit; ++each)
      sessions.push_back({.env = each->first.first, .incarnation = each->first.second, .route = each->second});
    return sessions;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::uint64_t>, SessionRoute> routes_;
};

}  // namespace askbus::detail
