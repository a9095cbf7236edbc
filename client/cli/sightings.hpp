#pragma once

#include <askbus/rpc_env.hpp>

namespace askbus::cli {

/// What one env said of itself, or why it did not.
struct Sighting {
  std::string name;
  std::optional<Inspection> inspection;
  std::string error;
};

/// The envs of `census`, but for the one that asked.
std::vector<Uri> others_in(const Census& census, const RpcEnv& self);

Future<Inspection> ask_to_inspect(RpcEnv& self, Uri env, Inspect request);

/// Waits for the answer.
Sighting sighting_of(std::string name, const Future<Inspection>& answer, const RpcEnv& self);

/// Asks them all at once. An env that does not answer within the ask timeout holds up no other.
std::vector<Sighting> inspect(RpcEnv& self, const std::vector<Uri>& envs, Inspect request);

/// "demo.Resize for 12.0s, awaiting ask demo.Load to askbus://store/user/disk".
std::string in_words(const Inspection::Work& work);

/// "85 of 256 shards, 1200 entities", or whether its singleton runs there; and any trouble with its store.
std::string in_words(const Inspection::Entities& hosted);

/// Leaves it with one entity of each service that it hosts, as they are all alike.
void thin_out_entities(Inspection& seen);

struct PeerRoute {
  std::string env;
  std::string route;
  ASKBUS_FIELDS(env, route);
};

/// Of its sessions, but for the one by which it was inspected.
std::vector<PeerRoute> routes_in(const Inspection& seen);

}  // namespace askbus::cli
