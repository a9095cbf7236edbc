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
  std::optional<std::string> endpoint_class;
  ASKBUS_FIELDS(path, queued, unanswered, handled, failures, refusals, handled_rate, error_rate, stuck, endpoint_class);
};

struct Percentiles {
  float p50_us = 0;
  float p99_us = 0;
  float max_us = 0;
  ASKBUS_FIELDS(p50_us, p99_us, max_us);
};

/// Each is missing if nothing was measured.
struct Times {
  std::optional<Percentiles> inbox;
  std::optional<Percentiles> handler;
  std::optional<Percentiles> wait;
  ASKBUS_FIELDS(inbox, handler, wait);
};

struct SlowestReport {
  double own_us = 0;
  std::string path;
  std::chrono::milliseconds age{};
  ASKBUS_FIELDS(own_us, path, age);
};

struct LatencyReport {
  std::string endpoint_class;
  std::string type;
  Rate handled_rate;
  Rate asked_rate;
  Times recent;  ///< Of the last 30 to 60 s. At first, since the env's start.
  Times latest;  ///< Since the refresh before.
  std::optional<SlowestReport> slowest;
  bool is_slow = false;  ///< That one took 100 ms or more.
  ASKBUS_FIELDS(endpoint_class, type, handled_rate, asked_rate, recent, latest, slowest, is_slow);
};

struct FlowReport {
  std::string env;
  std::string service;
  std::string topic;
  Rate rate;
  Rate failure_rate;
  ASKBUS_FIELDS(env, service, topic, rate, failure_rate);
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
  std::vector<LatencyReport> latencies;  ///< The slowest first.
  std::vector<FlowReport> flows;
  ASKBUS_FIELDS(name, error, stats, handled_rate, error_rate, failed_ask_rate, bytes_received_rate, bytes_sent_rate,
                queued, endpoint_count, endpoints, dead_letters, sessions, entities, latencies, flows);
};

struct Report {
  std::string time;
  std::vector<EnvReport> envs;
  ASKBUS_FIELDS(time, envs);
};

/// For people, the worst first. It keeps to `rows` lines of `columns` characters.
std::vector<std::string> draw(const Report& report, std::size_t rows, std::size_t columns, bool colour);

}  // namespace askbus::cli
