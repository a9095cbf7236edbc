#include "cpu_budget.hpp"

#include <sched.h>

#include <cmath>
#include <fstream>

namespace askbus {
namespace {

/// Version 2 of control groups has both numbers in one file, and writes "max" where version 1 writes -1.
double quota_of(const std::string& group) {
  double allowed = 0;
  double period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> allowed >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> allowed;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  return allowed > 0 && period > 0 ? allowed / period : std::numeric_limits<double>::infinity();
}

}  // namespace

CpuBudget CpuBudget::read(const std::string& root) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  CpuBudget budget{.cores = static_cast<std::size_t>(std::max(1, CPU_COUNT(&allowed)))};

  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(std::getline(std::getline(groups, id, ':'), controllers, ':'), path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Any ancestor may have the quota, and a container may see its own group as the root.
    const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      budget.quota = std::min(budget.quota, quota_of(mount + path));
    }
  }
  return budget;
}

std::size_t CpuBudget::usable_cores() const {
  return static_cast<std::size_t>(std::ceil(std::min(quota, static_cast<double>(cores))));
}

}  // namespace askbus
