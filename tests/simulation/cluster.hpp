#pragma once

#include "application.hpp"

namespace askbus::simulation {

enum class Traffic : std::uint8_t {
  plain,
  groups,   ///< Topics and services, beside the rest.
  heavy,    ///< Large messages and floods, on paths that are narrow or long.
  streams,  ///< Beside plain messages, on any paths.
};

/// With shortcuts, the envs are on two hosts and keep chatting, and taps call their sessions back to the brokers.
enum class Shortcuts : std::uint8_t { off, on };

/// The machines of one run. The seed decides how many there are, which envs listen or use the brokers, and the
/// limits of their inboxes.
class Cluster {
 public:
  Cluster(World& world, Tamper tamper, Traffic traffic, Shortcuts shortcuts);
  ~Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  World& world() { return world_; }
  FakeNetwork& network() { return network_; }
  Audit& audit() { return audit_; }
  TopicAudit& topic_audit() { return topic_audit_; }
  ServiceAudit& service_audit() { return service_audit_; }

  StreamBooks& stream_books() { return stream_books_; }
  [[nodiscard]] bool has_streams() const { return has_streams_; }
  [[nodiscard]] bool has_groups() const { return has_groups_; }
  [[nodiscard]] bool has_shortcuts() const { return has_shortcuts_; }

  /// How many it has, in the envs that are running.
  [[nodiscard]] std::size_t members_of(std::string_view service) const;

  [[nodiscard]] const std::vector<Machine*>& envs() const { return envs_; }
  [[nodiscard]] const std::vector<Machine*>& brokers() const { return brokers_; }
  [[nodiscard]] Machine& env_named(std::string_view name) const;
  [[nodiscard]] bool is_env(const Machine& machine) const { return options_.contains(machine.name); }
  [[nodiscard]] bool uses_brokers(const Machine& env) const { return !options_.at(env.name).brokers.empty(); }

  /// Does nothing if the machine has a process.
  void start(Machine& machine);

  static Application& application_on(const Machine& env) { return static_cast<Application&>(*env.process); }

  /// Has `job` run in the turn of the env on that machine, if there is one.
  static void in_env(const Machine& env, std::function<void(Application&)> job);

  /// The ways in which one env can name another. There may be none.
  [[nodiscard]] std::vector<Form> forms(const Machine& from, const Machine& to) const;

  /// A letter to `endpoint` of some other env, unless there is no way to the one that it picks.
  std::optional<Letter> pick_target(const Machine& from, std::string_view endpoint);

  std::uint64_t new_endpoint_number() { return ++endpoints_; }

  /// The slow endpoints finish no message.
  bool stalled = false;

 private:
  World& world_;
  const bool has_groups_;
  const bool has_streams_;
  const bool has_shortcuts_;
  StreamBooks stream_books_;
  Audit audit_{world_};
  TopicAudit topic_audit_{world_, audit_};
  ServiceAudit service_audit_{world_, audit_};
  FakeNetwork network_;
  std::vector<Machine*> envs_;
  std::vector<Machine*> brokers_;
  std::map<std::string, EnvOptions> options_;
  std::uint64_t endpoints_ = 0;
};

}  // namespace askbus::simulation
