// Who may connect, and what they may do. docs/security.md is the guide.
#pragma once

#include <string>
#include <vector>

namespace askbus {

/// What the holder of one key may do. What is not granted is denied. The lists hold patterns with `*` and `?`.
struct Permit {
  /// The file of its public key.
  std::string key;

  /// What handlers see as principal(). By default, the name of that file without its extension.
  std::string name = {};

  /// Grants all that follows, except the tap.
  bool all = false;

  std::vector<std::string> envs = {};      ///< The env names that it may take.
  std::vector<std::string> talk_to = {};   ///< The envs that it may open a session to.
  std::vector<std::string> services = {};  ///< That it may join.
  std::vector<std::string> topics = {};    ///< That it may subscribe to.
  bool list = false;                       ///< It may list a broker's envs, services and topics.
  bool tap = false;                        ///< It may watch all traffic.
};

/// With a secret key, every link is encrypted, and both of its ends are authenticated.
struct Keys {
  /// The file of this side's secret key.
  std::string secret = {};

  /// For an env: the files of its brokers' public keys, in any order.
  std::vector<std::string> brokers = {};

  /// The keys that may connect. An env also dials only those envs whose key is here, with their name in `envs`.
  std::vector<Permit> permits = {};
};

/// Writes `NAME.key`, which only its owner can read, and `NAME.pub`. Throws, and writes neither, if one is there.
void generate_keys(const std::string& name);

}  // namespace askbus
