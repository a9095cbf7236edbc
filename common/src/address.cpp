#include <askbus/address.hpp>

#include <askbus/error.hpp>
#include <askbus/limits.hpp>

#include <algorithm>
#include <charconv>

#include "names.hpp"
#include "text.hpp"

namespace askbus {
namespace {

constexpr std::string_view by_name = "askbus://";
constexpr std::string_view by_address = "askbus.tcp://";
constexpr std::string_view by_service = "cluster://";

[[noreturn]] void refuse(const auto&... why) { throw Error(ErrorCode::invalid_argument, concat(why...)); }

std::uint16_t parse_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), port);
  if (problem != std::errc() || end != text.end()) refuse("the port must be a number from 0 to 65535");
  return port;
}

std::string parse_host(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  const std::string_view host = bracketed ? text.substr(1, text.size() - 2) : text;
  if (host.empty()) refuse("the host is missing");
  if (host.size() > max_name_length) refuse("the host is longer than ", max_name_length, " bytes");
  if (!bracketed && host.find(':') != std::string_view::npos) refuse("write HOST:PORT, or [IPV6]:PORT");
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view(".-_:%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (host != "*" && !std::ranges::all_of(host, allowed)) refuse("the host is not a name or an IP address");
  return std::string(host);
}

HostPort parse_host_port(std::string_view text) {
  const auto colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) refuse("write HOST:PORT");
  return {.host = parse_host(text.substr(0, colon)), .port = parse_port(text.substr(colon + 1))};
}

std::string_view without_final_slash(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::string resolve_path(std::string_view path, std::string_view base) {
  if (path.empty()) refuse("the path is missing, as in /user/NAME");
  if (!path.starts_with('/') && base.empty()) refuse("a relative path is allowed only in a selection");
  std::string resolved(path.starts_with('/') ? "" : base);
  while (!path.empty()) {
    const std::string_view segment = take_segment(path);
    if (segment == "..") {
      if (resolved.empty()) refuse("\"..\" leads above the root");
      resolved.erase(resolved.rfind('/'));
    } else if (segment != ".") {
      if (segment.empty()) refuse("the path has an empty segment");
      if (segment.size() > max_name_length) refuse("a segment is longer than ", max_name_length, " bytes");
      if (!is_pattern(segment)) check_endpoint_name(segment);
      resolved += concat("/", segment);
    }
    if (resolved.size() > max_path_length) refuse("the path is longer than ", max_path_length, " bytes");
  }
  if (resolved.empty()) refuse("the root is not an endpoint");
  return resolved;
}

Uri parse_service(std::string_view text) {
  const auto slash = text.find('/');
  if (slash == std::string_view::npos) refuse("write ", by_service, "CLUSTER/SERVICE");
  check_cluster_name(text.substr(0, slash));
  check_service_name(text.substr(slash + 1));
  return {.path = std::string(text.substr(slash)), .cluster = std::string(text.substr(0, slash))};
}

Uri parse_uri(std::string_view text, std::string_view base) {
  if (text.starts_with(by_service)) return parse_service(without_final_slash(text.substr(by_service.size())));
  Uri uri;
  if (text.find("://") != std::string_view::npos) {
    const bool direct = text.starts_with(by_address);
    if (!direct && !text.starts_with(by_name))
      refuse("it must start with ", by_name, ", ", by_address, " or ", by_service);
    text.remove_prefix(direct ? by_address.size() : by_name.size());
    std::string_view env = text.substr(0, text.find('/'));
    text.remove_prefix(env.size());
    const auto at = env.find('@');
    if (direct != (at != std::string_view::npos)) {
      refuse("write ", by_name, "ENV/user/NAME or ", by_address, "ENV@HOST:PORT/user/NAME");
    }
    if (direct) uri.address = parse_host_port(env.substr(at + 1)).to_string();
    env = env.substr(0, at);
    check_env_name(env);
    uri.env = env;
  }
  uri.path = resolve_path(without_final_slash(text), base);
  return uri;
}

}  // namespace

void check_service_name(std::string_view name) { check_name("service", name, "/*?#"); }
void check_topic_name(std::string_view name) { check_name("topic", name, "/*?#"); }
void check_topic_pattern(std::string_view pattern) { check_name("topic", pattern, "/#"); }

HostPort HostPort::parse(std::string_view text) {
  try {
    return parse_host_port(text);
  } catch (const Error& why) {
    refuse("malformed address ", quote(text), ": ", why.what());
  }
}

std::string HostPort::to_string() const {
  return host.find(':') == std::string::npos ? concat(host, ":", port) : concat("[", host, "]:", port);
}

Uri Uri::parse(std::string_view text, std::string_view base) {
  try {
    return parse_uri(text, base);
  } catch (const Error& why) {
    refuse("malformed URI ", quote(text), ": ", why.what());
  }
}

std::string Uri::to_string() const {
  if (!cluster.empty()) return concat(by_service, cluster, path);
  if (!address.empty()) return concat(by_address, env, env.empty() ? "" : "@", address, path);
  return env.empty() ? path : concat(by_name, env, path);
}

}  // namespace askbus
