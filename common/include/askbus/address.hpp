#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace askbus {

/// `host:port`, where the host is a name, an IPv4 address, or an IPv6 address in brackets.
struct HostPort {
  std::string host;  ///< Without brackets.
  std::uint16_t port = 0;

  /// Throws invalid_argument, quoting `text`.
  static HostPort parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
  bool operator==(const HostPort&) const = default;
};

/// Where to find endpoints: `askbus://ENV/user/a`, `askbus.tcp://ENV@HOST:PORT/user/a`,
/// `cluster://CLUSTER/SERVICE`, or a path alone.
struct Uri {
  std::string env;      ///< Empty for a path alone.
  std::string address;  ///< `host:port` in the askbus.tcp form.
  std::string path;     ///< Absolute, with no `.` or `..`. It may hold the wildcards `*` and `?`.
  std::string cluster;  ///< Only in the cluster form, whose path is `/SERVICE`.

  /// A relative path starts from `base`, and is an error if there is none. Throws invalid_argument, quoting `text`.
  static Uri parse(std::string_view text, std::string_view base = {});
  [[nodiscard]] std::string to_string() const;
  bool operator==(const Uri&) const = default;
};

/// Each throws invalid_argument, and says what is wrong with the name.
void check_service_name(std::string_view name);
void check_topic_name(std::string_view name);
void check_topic_pattern(std::string_view pattern);

/// One run of one env. A process that restarts under the same name has a new incarnation.
struct EnvId {
  std::string name;
  std::uint64_t incarnation = 0;
  std::string address;  ///< The advertised `host:port`. Empty for an env that does not listen.

  bool operator==(const EnvId&) const = default;
};

}  // namespace askbus
