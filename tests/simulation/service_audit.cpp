#include "service_audit.hpp"

#include "group_messages.hpp"

namespace askbus::simulation {

std::size_t ServiceAudit::posted(Call call) {
  world_.trace(call.caller.name, call.asked ? " asks c" : " sends c", calls_.size() + 1, " to ", call.service, " ",
               call.key);
  calls_.push_back(std::move(call));
  return calls_.size();
}

void ServiceAudit::ran(std::size_t number, std::uint64_t member) {
  world_.trace("member ", member, " runs c", number);
  Call& call = calls_.at(number - 1);
  if (std::exchange(call.ran_at, member)) audit_.fail(Promise::one_outcome, "c", number, " has run twice");
  if (call.said_not_run) audit_.fail(Promise::one_outcome, "c", number, " has run, though it was said not to have");
  if (!audit_.keeps_sessions() || !audit_.keeps_brokers()) return;

  if (!call.key.empty() && !changing_.contains(call.service) &&
      owners_.try_emplace({call.service, call.key}, member).first->second != member) {
    audit_.fail(Promise::one_owner, "c", number, " has run at member ", member, ", which does not have its key");
  }
}

void ServiceAudit::ended(std::size_t number, const Result<std::size_t>& result) {
  if (++calls_.at(number - 1).endings > 1) audit_.fail(Promise::one_outcome, "c", number, " has ended twice");
  if (!result) return gave_up(number, result.error().may_have_run(), result.error().what());
  if (result.value() != number) audit_.fail(Promise::one_outcome, "c", number, " got the reply to c", result.value());
}

void ServiceAudit::dead_letter(const EnvId& env, const DeadLetter& dead) {
  if (dead.type != Chore::askbus_type_name()) return;
  if (!dead.message) return audit_.fail(Promise::no_silent_loss, "a send's dead letter lacks the message");
  const std::size_t number = dead.message->as<Chore>().number;
  Call& call = calls_.at(number - 1);
  ++call.endings;
  if (env == call.caller) gave_up(number, dead.may_have_run, dead.text);
}

void ServiceAudit::listed(const EnvId& env, const std::string& service, const std::vector<RpcEndpointRef>& members,
                          std::size_t expected) {
  std::vector<std::string> order;
  order.reserve(members.size());
  for (const RpcEndpointRef& member : members) order.push_back(concat(member.env_id().name, member.path()));
  if (order.size() != expected)
    audit_.fail(Promise::one_list, env.name, " sees ", order.size(), " members of ", service, ", not ", expected);
  if (orders_.try_emplace(service, order).first->second != order)
    audit_.fail(Promise::one_list, env.name, " sees the members of ", service, " in an order of its own");
}

void ServiceAudit::check_books() {
  for (std::size_t index = 0; index < calls_.size(); ++index) {
    const Call& call = calls_[index];
    if (call.endings > 0 || (!call.asked && call.ran_at)) continue;
    audit_.fail(call.asked ? Promise::one_outcome : Promise::no_silent_loss, "c", index + 1, " has vanished");
  }
}

void ServiceAudit::gave_up(std::size_t number, bool may_have_run, std::string_view why) {
  world_.trace("c", number, " is given up", may_have_run ? " (may have run): " : ": ", why);
  Call& call = calls_.at(number - 1);
  call.said_not_run = call.said_not_run || !may_have_run;
  if (call.said_not_run && call.ran_at)
    audit_.fail(Promise::one_outcome, "c", number, " has run, and is said not to have");
  if (audit_.keeps_sessions() && audit_.keeps_brokers())
    audit_.fail(Promise::service_loses_nothing, "c", number, " was given up: ", why);
}

}  // namespace askbus::simulation
