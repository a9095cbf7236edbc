// Which host should have which shard. Every host works it out alike.
#pragma once

#include "hash.hpp"
#include "store.hpp"

namespace askbus::cluster {

/// Part of the store's layout, since a key's shard depends on it.
inline constexpr std::size_t entity_shards = 256;

/// Rendezvous hashing, so that a host that comes or goes moves only its own shards. Hosts that callers can reach come
/// first. 0 if there is no host.
inline LeaseId preferred_host(const Store::Topology& topology, std::string_view service, std::size_t shard) {
  const std::uint64_t seed = mix(stable_hash(service) + shard);
  std::tuple<bool, std::uint64_t, LeaseId> best;
  for (const auto& [lease, offer] : topology.offers)
    best = std::max(best, {offer.is_reachable, mix(seed ^ stable_hash(offer.env)), lease});
  return std::get<LeaseId>(best);
}

/// A singleton stays where it is, unless that host is leaving or only others can be reached.
inline LeaseId preferred_host_of_singleton(const Store::Topology& topology, std::string_view service) {
  const LeaseId fresh = preferred_host(topology, service, 0);
  const auto holder = topology.holders.find(0);
  const auto offer =
      holder != topology.holders.end() ? topology.offers.find(holder->second.lease) : topology.offers.end();
  const bool stays =
      offer != topology.offers.end() && offer->second.is_reachable == topology.offers.at(fresh).is_reachable;
  return stays ? offer->first : fresh;
}

}  // namespace askbus::cluster
