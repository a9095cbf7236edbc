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

std::vector<Sighting> inspect(RpcEnv& self, const std::vector<Uri>& envs, Inspect request) {
  std::vector<Future<Inspection>> answers;
  for (Uri uri : envs) {
    uri.path = "/system/inspect";
    answers.push_back(self.select(uri.to_string()).ask(request));
  }
  std::vector<Sighting> sightings;
  for (std::size_t index = 0; index < envs.size(); ++index) {
    Sighting& sighting = sightings.emplace_back(Sighting{.name = envs[index].env});
    try {
      Inspection seen = answers[index].get();
      const auto dangles = [&seen](const auto& endpoint) { return endpoint.interface >= seen.interfaces.size(); };
      if (std::ranges::any_of(seen.endpoints, dangles)) throw Error(ErrorCode::bad_message, "its answer is malformed");
      if (seen.sessions)
        std::erase_if(*seen.sessions, [&](const SessionInfo& each) { return each.env == self.name(); });
      sighting.inspection = std::move(seen);
    } catch (const Error& why) {
      sighting.error = describe(why);
    }
  }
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
