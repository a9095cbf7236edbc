#include <askbus/address.hpp>
#include <askbus/error.hpp>
#include <askbus/options.hpp>

#include <cstdlib>
#include <sstream>

#include "text.hpp"

namespace askbus {
namespace {

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

EnvOptions EnvOptions::from_environment() {
  EnvOptions options{.brokers = detail::brokers_from_environment(), .keys = {.secret = variable("ASKBUS_KEY")}};
  if (options.brokers.empty()) options.brokers = {std::string(default_broker_address)};
  if (const std::string file = variable("ASKBUS_SERVER_KEY"); !file.empty()) {
    options.keys.brokers = {file};
    options.keys.permits = {{.key = file, .envs = {"*"}}};
  }
  return options;
}

std::vector<std::string> detail::brokers_from_environment() {
  std::vector<std::string> brokers;
  std::istringstream list(variable("ASKBUS_BROKER"));
  try {
    for (std::string each; std::getline(list >> std::ws, each, ',');)
      brokers.push_back(HostPort::parse(each.substr(0, each.find_last_not_of(" \t\r\n") + 1)).to_string());
  } catch (const Error& why) {
    throw Error(ErrorCode::invalid_argument, concat("ASKBUS_BROKER: ", why.what()));
  }
  return brokers;
}

}  // namespace askbus
