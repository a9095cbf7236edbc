#include "sightings.hpp"

#include "console.hpp"
#include "style.hpp"

namespace askbus::cli {

std::vector<Uri> others_in(const Census& census, const RpcEnv& self) {
  std::vector<Uri> envs;
  for (const std::string& name : census.envs) {
    if (name != self.name()) envs.push_back({.env = name});
  }
  return envs;
}

Future<Inspection> ask_to_inspect(RpcEnv& self, Uri env, Inspect request) {
  env.path = "/system/inspect";
  return self.select(env.to_string()).ask(request);
}

Sighting sighting_of(std::string name, const Future<Inspection>& answer, const RpcEnv& self) {
  Sighting sighting{.name = std::move(name)};
  try {
    Inspection seen = answer.get();
    const auto dangles = [&seen](const auto& endpoint) { return endpoint.interface >= seen.interfaces.size(); };
    if (std::ranges::any_of(seen.endpoints, dangles)) throw Error(ErrorCode::bad_message, "its answer is malformed");
    if (seen.sessions) std::erase_if(*seen.sessions, [&](const SessionInfo& each) { return each.env == self.name(); });
    sighting.inspection = std::move(seen);
  } catch (const Error& why) {
    sighting.error = describe(why);
  }
  return sighting;
}

std::vector<Sighting> inspect(RpcEnv& self, const std::vector<Uri>& envs, Inspect request) {
  std::vector<Future<Inspection>> answers;
  answers.reserve(envs.size());
  for (const Uri& env : envs) answers.push_back(ask_to_inspect(self, env, request));
  std::vector<Sighting> sightings;
  sightings.reserve(envs.size());
  for (std::size_t index = 0; index < envs.size(); ++index)
    sightings.push_back(sighting_of(envs[index].env, answers[index], self));
  return sightings;
}

std::vector<PeerRoute> routes_in(const Inspection& seen) {
  std::vector<PeerRoute> routes;
  for (const SessionInfo& each : seen.sessions.value_or(std::vector<SessionInfo>()))
    routes.push_back({each.env, std::string(to_string(each.route))});
  return routes;
}

std::string in_words(const Inspection::Entities& hosted) {
  std::string text = std::to_string(hosted.shards.size()) + " of " + std::to_string(hosted.shard_count) + " shards, " +
                     std::to_string(hosted.active) + (hosted.active == 1 ? " entity" : " entities");
  if (hosted.singleton) text = hosted.shards.empty() ? "stands by" : "runs the singleton";
  return hosted.trouble.empty() ? text : text + "; " + hosted.trouble;
}

void thin_out_entities(Inspection& seen) {
  for (const Inspection::Entities& hosted : seen.entities.value_or(std::vector<Inspection::Entities>())) {
    bool has_one = false;
    std::erase_if(seen.endpoints, [&, prefix = "/user/" + hosted.service + "/"](const auto& each) {
      return each.path.starts_with(prefix) && std::exchange(has_one, true);
    });
  }
}

std::string in_words(const Inspection::Work& work) {
  return work.what + " for " + brief(work.age) +
         (work.awaits.empty() ? ", in its own code" : ", awaiting " + work.awaits);
}

}  // namespace askbus::cli
