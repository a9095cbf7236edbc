#pragma once

#include "audit.hpp"

namespace askbus::simulation {

/// Follows every message to a service. Members go by number.
class ServiceAudit {
 public:
  struct Call {
    EnvId caller;
    std::string service;
    std::string key;  ///< Empty for none.
    bool asked = false;

    std::optional<std::uint64_t> ran_at = {};
    unsigned endings = 0;
    bool said_not_run = false;
  };

  ServiceAudit(World& world, Audit& audit) : world_(world), audit_(audit) {}

  /// From now on a key may have another owner.
  void members_change(const std::string& service) { changing_.insert(service); }

  /// Returns its number.
  std::size_t posted(Call call);

  void ran(std::size_t number, std::uint64_t member);
  void ended(std::size_t number, const Result<std::size_t>& result);
  void dead_letter(const EnvId& env, const DeadLetter& dead);

  /// An env's answer to identify() in a calm.
  void listed(const EnvId& env, const std::string& service, const std::vector<RpcEndpointRef>& members,
              std::size_t expected);

  void check_books();

  [[nodiscard]] std::size_t count() const { return calls_.size(); }

 private:
  void gave_up(std::size_t number, bool may_have_run, std::string_view why);

  World& world_;
  Audit& audit_;
  std::deque<Call> calls_;
  std::set<std::string> changing_;
  std::map<std::pair<std::string, std::string>, std::uint64_t> owners_;  // By service and key.
  std::map<std::string, std::vector<std::string>> orders_;
};

}  // namespace askbus::simulation
