// One refresh of `askbus top`. Its fields are those of --json.
#pragma once

#include "sightings.hpp"

namespace askbus::cli {

/// A second, since the refresh before. None if there is nothing to compare with.
using Rate = std::optional<double>;

struct EndpointReport {
  std::string path;
  std::uint64_t queued = 0;
  std::uint64_t unanswered = 0;
  std::uint64_t handled = 0;
  std::uint64_t failures = 0;
  std::uint64_t refusals = 0;
  Rate handled_rate;
  Rate error_rate;                      ///< Failures and refusals.
  std::vector<Inspection::Work> stuck;  ///< What it has been at for a second or more.
  ASKBUS_FIELDS(path, queued, unanswered, handled, failures, refusals, handled_rate, error_rate, stuck);
};

struct EnvReport {
  std::string name;
  std::optional<std::string> error;
  std::optional<Stats> stats;
  Rate handled_rate;
  Rate error_rate;
  Rate failed_ask_rate;
  Rate bytes_received_rate;
  Rate bytes_sent_rate;
  std::uint64_t queued = 0;
  std::uint64_t endpoint_count = 0;
  std::vector<EndpointReport> endpoints;
  std::vector<Inspection::DeadLetters> dead_letters;
  std::vector<PeerRoute> sessions;
  std::vector<Inspection::Entities> entities;
  ASKBUS_FIELDS(name, error, stats, handled_rate, error_rate, failed_ask_rate, bytes_received_rate, bytes_sent_rate,
                queued, endpoint_count, endpoints, dead_letters, sessions, entities);
};

struct Report {
  std::string time;
  std::vector<EnvReport> envs;
  ASKBUS_FIELDS(time, envs);
};

std::vector<EnvReport> compare(const std::vector<Sighting>& before, const std::vector<Sighting>& now);

/// For people, the worst first. It keeps to `rows` lines of `columns` characters.
std::vector<std::string> draw(const Report& report, std::size_t rows, std::size_t columns, bool colour);

}  // namespace askbus::cli
