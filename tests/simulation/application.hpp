#pragma once

#include "audit.hpp"
#include "env_process.hpp"
#include "group_program.hpp"
#include "stream_program.hpp"

namespace askbus::simulation {

class Cluster;

/// The program that each env runs. It posts what it is told to, passes messages on, and reports all to the Audit.
class Application final : public EnvProcess {
 public:
  Application(Cluster& cluster, Machine& machine, const EnvOptions& options);
  ~Application() override;
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;

  /// From outside the pool, where a full target refuses it. Returns whether it was taken.
  bool try_post(Letter letter);

  /// Only if the letter would go by ref.
  void watch_target_of(Letter letter);

  /// Only in a run with streams.
  void read_a_stream();

  /// Stops the fickle endpoint, or sets it up if it has stopped.
  void toggle_fickle();

  /// Drops the refs that it keeps, which may name endpoints that are gone.
  void forget_refs() { refs_.clear(); }

  /// Null in a run without groups, and in an env without brokers.
  GroupProgram* groups() { return groups_ ? &*groups_ : nullptr; }

 private:
  class Sink;
  class Observer;

  /// A ref, and the number of the endpoint that it names.
  struct Known {
    RpcEndpointRef ref;
    std::uint64_t endpoint = 0;
  };

  void on_synced(TimePoint time) override { audit_.synced(self().incarnation, time); }
  void take_dead_letter(const EnvId& id, const DeadLetter& dead);
  void set_up(std::string_view name);
  void pass_on(const Letter& letter);
  RpcEndpointRef target_of(Letter& letter);

  Cluster& cluster_;
  Audit& audit_;
  std::map<std::string, Known, std::less<>> endpoints_;
  std::map<std::tuple<std::string, std::string, Form>, Known> refs_;
  RpcEndpointRef observer_;
  std::optional<GroupProgram> groups_;
  std::optional<StreamProgram> streams_;
  bool fickle_lives_ = true;
};

}  // namespace askbus::simulation
