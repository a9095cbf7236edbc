#pragma once

#include <askbus/census.hpp>

#include "ask/absent_recipient.hpp"
#include "groups/registrar.hpp"

namespace askbus::detail {

/// Asks the brokers for all that they know, and merges their answers. It is its own registration: its timer keeps it
/// until it has ended, and only the poll loop fills it in.
class CensusQuery final : public Outcome<Census>, public Registration {
 public:
  static Future<Census> start(const std::shared_ptr<Registrar>& registrar) {
    Runtime& runtime = *registrar->runtime;
    const auto query = std::make_shared<CensusQuery>(registrar);
    Pending::start(query, about(runtime), "listing", std::min(runtime.options().ask_timeout, forever - Duration(1)));
    if (!registrar->enlist(query))
      query->fail(runtime.shutting_down() ? runtime.shutdown_error()
                                          : Error(ErrorCode::unreachable, "this env has no brokers"));
    return Future<Census>(query);
  }

  explicit CensusQuery(std::shared_ptr<Registrar> registrar)
      : Registration({.id = registrar->next_id(), .kind = GroupKind::envs}), registrar_(std::move(registrar)) {}

  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~CensusQuery() override { registrar_->withdraw(request().id); }
  CensusQuery(const CensusQuery&) = delete;
  CensusQuery& operator=(const CensusQuery&) = delete;

  Census take() override {
    claim_value();
    return std::move(census_);
  }

  void listed(const std::vector<GroupMember>& members) override {
    if (done()) return;
    for (const GroupMember& member : members) {
      if (member.kind == GroupKind::envs) census_.envs.insert(member.env.name);
      if (member.kind == GroupKind::topic) census_.topics[member.name].insert(member.env.name);
      if (member.kind != GroupKind::service) continue;
      census_.services[member.name].emplace(runtime()->bind(member.env, member.path, member.uid));
    }
  }

  void settled(const std::optional<Error>& refusal) override { refusal ? fail(*refusal) : reply({}); }
  void unanswered(const Error& why) override { fail(why); }

 private:
  const std::shared_ptr<Registrar> registrar_;
  Census census_;
};

}  // namespace askbus::detail
