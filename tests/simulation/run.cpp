#include "run.hpp"

#include "group_script.hpp"
#include "storms.hpp"

namespace askbus::simulation {
namespace {

class Run {
 public:
  Run(World& world, Tamper tamper, Traffic traffic, Shortcuts shortcuts)
      : world_(world), traffic_(traffic), cluster_(world, std::move(tamper), traffic, shortcuts) {}

  Report play(Weather weather) {
    world_.run_until(world_.now() + world_.one_of<Duration>({0s, 3s}));  // Young brokers are less sure of absence.
    groups_.start();
    // A session that moves to a narrower path sends its window again, so the routes are settled first.
    if (weather == Weather::calm) ask_along_every_way();
    if (traffic_ == Traffic::heavy) plan_heavy_load();
    weather == Weather::calm ? ask_beside_the_load() : go_through_storms(weather);
    if (!audit_.keeps_sessions()) recover();
    if (!audit_.violation()) settle();
    if (!audit_.violation()) settle_streams();
    if (!audit_.violation()) groups_.settle();
    audit_.set_weather(Weather::calm);
    if (!audit_.violation()) ask_along_every_way();
    if (!audit_.violation()) groups_.try_in_a_calm();
    if (!audit_.violation()) send_and_shut_down();

    const auto count = [this](auto what) {
      return static_cast<std::size_t>(std::ranges::count_if(audit_.letters(), what));
    };
    return {.violation = audit_.violation(),
            .posted = audit_.letters().size(),
            .ran = count(&Letter::runs),
            .returned = count(&Letter::returned),
            .to_groups = cluster_.topic_audit().count() + cluster_.service_audit().count(),
            .shortcuts_used = cluster_.network().shortcuts_used,
            .whole_streams = cluster_.stream_books().whole};
  }

 private:
  void go_through_storms(Weather weather) {
    audit_.set_weather(weather);
    audit_.set_bad_env(cluster_.envs().front()->name);
    cluster_.stalled = world_.one_in(4);
    if (world_.one_in(8)) plan_flood();
    TimePoint time = world_.now() + world_.one_of<Duration>({0s, 500ms});
    plan_traffic(world_.now(), 0s);
    for (auto left = 1 + world_.below(3); left > 0; --left) {
      const TimePoint end = storms_.plan(time, weather);
      // Most faults strike at the start of a storm or last to its end, so that is where frames should be in flight.
      plan_traffic(time - 30ms, 60ms);
      plan_traffic(time, end - time);
      plan_traffic(end - 30ms, 300ms);
      groups_.plan_flood(time, end);
      time = end + (weather == Weather::wild ? world_.up_to(Storms::recovery) : Storms::recovery);
      if (weather == Weather::cut_off) time += Storms::recovery;  // Sessions have to be opened anew.
    }
    if (cluster_.has_shortcuts()) plan_chat(time);
    world_.run_until(time + 300ms);
  }

  void plan_chat(TimePoint end) {
    for (TimePoint time = world_.now(); time < end; time += world_.up_to(150ms)) {
      world_.at(time, [this, env = cluster_.envs()[world_.below(cluster_.envs().size())]] {
        Cluster::in_env(*env, [this](Application& application) { post_burst(application); });
      });
    }
  }

  void plan_traffic(TimePoint start, Duration span) {
    groups_.plan_traffic(start, span);
    for (Machine* env : cluster_.envs()) {
      for (auto left = world_.below(4); left > 0; --left) {
        world_.at(start + world_.up_to(span), [this, env] {
          Cluster::in_env(*env, [this](Application& application) { post_burst(application); });
        });
      }
    }
  }

  void post_burst(Application& application) {
    if (cluster_.has_streams() && world_.one_in(cluster_.has_shortcuts() ? 8 : 1)) application.read_a_stream();
    if (world_.one_in(12)) application.toggle_fickle();
    const std::string_view endpoint = world_.one_of({quick, quick, quick, slow, fickle});
    for (int left = world_.one_of({1, 1, 2, 6}); left > 0; --left) {
      std::optional<Letter> letter = cluster_.pick_target(application.machine(), endpoint);
      if (!letter) continue;
      letter->size = world_.one_in(100) ? 70 * kib : 1;
      letter->hops = world_.one_of({0U, 0U, 0U, 1U, 3U});
      letter->asked = world_.one_in(3);
      letter->impatient = letter->asked && world_.one_in(4);
      application.try_post(*letter);
      if (endpoint == fickle) application.watch_target_of(*letter);
    }
    if (world_.one_in(10)) flush(application);
  }

  void flush(Application& application) {
    ++*flushing_;
    application.env().flush().then([flushing = flushing_](const Result<std::size_t>&) { --*flushing; });
  }

  /// Messages so large that a few fill the window, and more of them than may ever wait.
  void plan_flood() {
    const Machine& from = *cluster_.envs().back();
    std::optional<Letter> letter = cluster_.pick_target(from, world_.one_of({quick, slow, slow}));
    if (!letter) return;
    letter->size = 100 * kib;
    const auto pace = world_.one_of<Duration>({5ms, 100ms});
    for (int count = 0; count < 60; ++count) {
      world_.at(world_.now() + count * pace / 4, [&from, letter] {
        Cluster::in_env(from, [letter](Application& application) { application.try_post(*letter); });
      });
    }
  }

  /// Each env sends one large message, a flood of small ones, or both, to the slow endpoint of another.
  void plan_heavy_load() {
    for (const Machine* from : cluster_.envs()) {
      std::optional<Letter> letter = cluster_.pick_target(*from, slow);
      if (!letter) continue;
      const auto post_at = [&](TimePoint time) {
        world_.at(time, [from, letter] {
          Cluster::in_env(*from, [letter](Application& application) { application.try_post(*letter); });
        });
      };
      const std::uint64_t kinds = 1 + world_.below(3);
      letter->size = world_.one_of({3 * kib, 300 * kib, 700 * kib});
      letter->asked = world_.one_in(2);
      if ((kinds & 1U) != 0) post_at(world_.now() + world_.up_to(1s));
      letter->size = kib;
      letter->asked = false;
      for (int count = 0; (kinds & 2U) != 0 && count < 300; ++count) post_at(world_.now() + count * 2ms);
    }
  }

  /// With no fault, only queues could hold these up.
  void ask_beside_the_load() {
    constexpr Duration longest_wait = 1500ms;
    for (int round = 0; round < 8 && !audit_.violation(); ++round) {
      world_.run_until(world_.now() + world_.up_to(300ms));
      const Machine& from = *cluster_.envs()[world_.below(cluster_.envs().size())];
      std::optional<Letter> letter = cluster_.pick_target(from, quick);
      if (!letter) continue;
      letter->size = 1;
      letter->asked = true;
      const auto posted = std::make_shared<bool>(false);
      const TimePoint deadline = world_.now() + longest_wait;
      while ((!*posted || audit_.unsettled(slow)) && world_.now() < deadline) {
        Cluster::in_env(from, [=](Application& application) { *posted = *posted || application.try_post(*letter); });
        world_.run_until(world_.now() + 20ms);
      }
      if (!*posted || audit_.unsettled(slow))
        audit_.fail(Promise::holds_nobody_up, "a small ask from ", from.name, " to ", letter->stream.to, " waits");
    }
  }

  /// Outlasts what wild weather leaves behind: shutdowns, sessions that have yet to expire, and late frames.
  void recover() {
    const EnvOptions defaults;
    world_.run_until(world_.now() + defaults.shutdown_timeout);
    for (Machine* env : cluster_.envs()) cluster_.start(*env);
    world_.run_until(world_.now() + defaults.reconnect_grace + defaults.heartbeat);
  }

  void settle() {
    if (cluster_.stalled) {
      const auto waiting = wait_for_outcomes(slow);
      cluster_.stalled = false;
      if (waiting && !wait_for_outcomes()) {
        audit_.fail(Promise::backpressure, *waiting, " had to wait for a stalled endpoint that it was not for");
      }
    }
    // A message that was given up may still be in an inbox, and be passed on while the last news is on its way.
    while (!wait_for_outcomes()) {
      world_.run_until(world_.now() + 500ms);
      if (!audit_.unsettled()) break;
    }
    audit_.check_books();
    if (*flushing_ > 0) audit_.fail(Promise::liveness, "a flush has not ended");
  }

  void settle_streams() {
    const auto any_open = [this] { return cluster_.stream_books().any_open(audit_); };
    for (const TimePoint deadline = world_.now() + 2min; any_open() && world_.now() < deadline;)
      world_.run_until(world_.now() + 250ms);
    if (any_open()) audit_.fail(Promise::streams_end, "a stream's reader or producer has not ended");
  }

  void ask_along_every_way() {
    for (const Machine* from : cluster_.envs()) {
      Cluster::in_env(*from, [this, from](Application& application) {
        application.forget_refs();
        for (const Machine* to : cluster_.envs()) {
          for (const Form form : cluster_.forms(*from, *to)) {
            must_post(application,
                      {.stream = {.to = to->name, .endpoint = std::string(quick)}, .form = form, .asked = true});
          }
        }
      });
    }
    if (const auto waiting = wait_for_outcomes()) audit_.fail(Promise::liveness, *waiting, " is stuck in a calm");
  }

  void send_and_shut_down() {
    const Machine& from = *cluster_.envs().back();
    audit_.expect_shutdown(from.name);
    Cluster::in_env(from, [this](Application& application) {
      if (const auto letter = cluster_.pick_target(application.machine(), quick)) must_post(application, *letter);
      application.env().shutdown();
    });
    world_.run_until(world_.now() + 1s);
    if (from.process) audit_.fail(Promise::liveness, from.name, " is slow to shut down in a calm");
    audit_.check_books();
  }

  void must_post(Application& application, const Letter& letter) {
    if (!application.try_post(letter)) audit_.fail(Promise::liveness, letter.stream.to, " is still full in a calm");
  }

  /// Returns a message that has no outcome even after every timeout has had time to pass.
  std::optional<std::string> wait_for_outcomes(std::string_view except = {}) {
    const TimePoint deadline = world_.now() + 40s;
    while (true) {
      world_.run_until(world_.now() + 250ms);
      std::optional<std::string> waiting = audit_.unsettled(except);
      if ((!waiting && *flushing_ == 0) || world_.now() >= deadline) return waiting;
    }
  }

  World& world_;
  const Traffic traffic_;
  Cluster cluster_;
  Audit& audit_ = cluster_.audit();
  Storms storms_{cluster_};
  GroupScript groups_{cluster_};
  std::shared_ptr<int> flushing_ = std::make_shared<int>(0);
};

}  // namespace

Report run(std::uint64_t seed, Traffic traffic, Weather weather, Tamper tamper, std::ostream* trace,
           Shortcuts shortcuts) {
  World world(seed, trace);
  return Run(world, std::move(tamper), traffic, shortcuts).play(weather);
}

}  // namespace askbus::simulation
