// ASKBUS_SEED=N runs that seed alone, and prints its trace. ASKBUS_SEEDS=N sets how many seeds are run.
#include <gmock/gmock.h>

#include <iostream>
#include <sstream>

#include "planted_faults.hpp"
#include "run.hpp"
#include "support/full.hpp"

namespace askbus::simulation {
namespace {

std::optional<std::uint64_t> number_from_environment(const char* name) {
  const char* const text = std::getenv(name);
  return text == nullptr ? std::nullopt : std::optional<std::uint64_t>(std::stoull(text));
}

/// Fails the test for each of the first few seeds that break a promise, and returns the totals.
Report run_seeds(Traffic traffic, Weather weather, Shortcuts shortcuts = Shortcuts::off) {
  const std::optional<std::uint64_t> only = number_from_environment("ASKBUS_SEED");
  const std::uint64_t usual = test::short_or_full(traffic == Traffic::plain    ? 2'000
                                                  : traffic == Traffic::groups ? 1'000
                                                                               : 400,
                                                  100'000) /
                              (test::sanitized ? 20 : 1) / (shortcuts == Shortcuts::on ? 4 : 1);
  const std::uint64_t last = only.value_or(number_from_environment("ASKBUS_SEEDS").value_or(usual));
  Report total;
  int failures = 0;
  for (std::uint64_t seed = only.value_or(1); seed <= last && failures < 10; ++seed) {
    const Report report = run(seed, traffic, weather, {}, only ? &std::cout : nullptr, shortcuts);
    total.shortcuts_used += report.shortcuts_used;
    total.posted += report.posted;
    total.ran += report.ran;
    total.returned += report.returned;
    total.to_groups += report.to_groups;
    total.whole_streams += report.whole_streams;
    if (!report.violation) continue;
    ++failures;
    ADD_FAILURE() << "seed " << seed << ", at " << report.violation->text << "\nFor the trace: ASKBUS_SEED=" << seed
                  << " simulation_tests --gtest_filter='*"
                  << testing::UnitTest::GetInstance()->current_test_info()->name() << "'";
  }
  std::cout << total.posted << " messages were posted, " << total.ran << " ran, and " << total.returned
            << " came back as dead letters; " << total.to_groups << " more went to topics and services; "
            << total.shortcuts_used << " ends of shortcuts were used; " << total.whole_streams
            << " streams were whole\n";
  return total;
}

TEST(Simulation, NothingIsLostWhileFaultsKeepWithinBounds) {
  EXPECT_GT(run_seeds(Traffic::plain, Weather::bounded).ran, 0);
}

TEST(Simulation, EveryMessageIsAccountedForWhateverHappens) {
  EXPECT_GT(run_seeds(Traffic::plain, Weather::wild).ran, 0);
}

TEST(Simulation, GroupsLoseNothingAndKeysStayPutWhileFaultsKeepWithinBounds) {
  EXPECT_GT(run_seeds(Traffic::groups, Weather::bounded).to_groups, 0);
}

TEST(Simulation, ASubscriberThatIsCutOffForLessThanItsTimeoutMissesNothing) {
  EXPECT_GT(run_seeds(Traffic::groups, Weather::cut_off).to_groups, 0);
}

TEST(Simulation, OneBadEnvHoldsTheOthersUpForTheStallTimeoutAtMost) {
  EXPECT_GT(run_seeds(Traffic::groups, Weather::one_bad_env).to_groups, 0);
}

TEST(Simulation, EveryPublicationArrivesOrIsMissedWhateverHappens) {
  EXPECT_GT(run_seeds(Traffic::groups, Weather::wild).to_groups, 0);
}

TEST(Simulation, SmallAsksPassLargeMessagesAndFloodsOnNarrowPaths) {
  EXPECT_GT(run_seeds(Traffic::heavy, Weather::calm).ran, 0);
}

TEST(Simulation, NothingIsLostOnNarrowPathsWhileFaultsKeepWithinBounds) {
  EXPECT_GT(run_seeds(Traffic::heavy, Weather::bounded).ran, 0);
}

TEST(Simulation, EveryMessageInPiecesIsAccountedForWhateverHappens) {
  EXPECT_GT(run_seeds(Traffic::heavy, Weather::wild).ran, 0);
}

TEST(Simulation, NothingIsLostOnAndOffShortcutsWhileFaultsKeepWithinBounds) {
  EXPECT_GT(run_seeds(Traffic::plain, Weather::bounded, Shortcuts::on).shortcuts_used, 0);
}

TEST(Simulation, EveryMessageOnAShortcutIsAccountedForWhateverHappens) {
  EXPECT_GT(run_seeds(Traffic::plain, Weather::wild, Shortcuts::on).shortcuts_used, 0);
}

TEST(Simulation, GroupsLoseNothingOnAndOffShortcuts) {
  EXPECT_GT(run_seeds(Traffic::groups, Weather::bounded, Shortcuts::on).shortcuts_used, 0);
}

TEST(Simulation, EveryPublicationOnAShortcutArrivesOrIsMissedWhateverHappens) {
  EXPECT_GT(run_seeds(Traffic::groups, Weather::wild, Shortcuts::on).shortcuts_used, 0);
}

TEST(Simulation, NothingInPiecesIsLostOnAndOffShortcuts) {
  EXPECT_GT(run_seeds(Traffic::heavy, Weather::bounded, Shortcuts::on).shortcuts_used, 0);
}

TEST(Simulation, EveryStreamIsWholeWhileFaultsKeepWithinBounds) {
  EXPECT_GT(run_seeds(Traffic::streams, Weather::bounded).whole_streams, 0);
}

TEST(Simulation, NoStreamIsSilentlyShortOrLeftOpenWhateverHappens) {
  EXPECT_GT(run_seeds(Traffic::streams, Weather::wild).whole_streams, 0);
}

TEST(Simulation, EveryStreamIsWholeOnAndOffShortcuts) {
  EXPECT_GT(run_seeds(Traffic::streams, Weather::bounded, Shortcuts::on).whole_streams, 0);
}

// Rare in a sweep: links that close, and brokers that answer, while only one side of a session has opened.
TEST(Simulation, NothingIsLostOrReorderedWhileASessionIsHalfOpen) {
  for (const std::uint64_t seed : {9'546, 18'957, 33'637, 37'320}) {
    const std::optional<Violation> violation = run(seed, Traffic::plain, Weather::bounded).violation;
    EXPECT_FALSE(violation) << "seed " << seed << ", at " << violation->text;
  }
}

// Also rare: other mail has filled the outbox of a session that never opens, so no publication is even sent.
TEST(Simulation, ASubscriberThatFrozeBeforeItsSessionOpenedHoldsUpNobody) {
  for (const std::uint64_t seed : {1'113, 7'743}) {
    const std::optional<Violation> violation = run(seed, Traffic::groups, Weather::one_bad_env).violation;
    EXPECT_FALSE(violation) << "seed " << seed << ", at " << violation->text;
  }
}

TEST(Simulation, ASeedReplaysItsRunExactly) {
  const auto trace_of = [](std::uint64_t seed) {
    std::ostringstream trace;
    run(seed, Traffic::groups, Weather::wild, {}, &trace, seed % 2 == 0 ? Shortcuts::on : Shortcuts::off);
    return trace.str();
  };
  std::set<std::string> traces;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    EXPECT_TRUE(traces.insert(trace_of(seed)).second) << "seed " << seed << " repeats another";
    EXPECT_TRUE(traces.contains(trace_of(seed))) << "seed " << seed << " ran differently the second time";
  }
}

class SimulationCatches : public testing::TestWithParam<PlantedFault> {};

TEST_P(SimulationCatches, ABugPlantedOnPurpose) {
  const PlantedFault& fault = GetParam();
  for (std::uint64_t seed = 1; seed <= 5'000; ++seed) {
    const std::optional<Violation> violation = run(seed, fault.traffic, fault.weather, fault.tamper).violation;
    if (!violation || violation->promise != fault.breaks) continue;
    std::cout << "seed " << seed << ", at " << violation->text << '\n';
    EXPECT_FALSE(run(seed, fault.traffic, fault.weather).violation) << "it fails without the bug too";
    return;
  }
  FAIL() << "no seed shows it";
}

INSTANTIATE_TEST_SUITE_P(, SimulationCatches, testing::ValuesIn(planted_faults()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace askbus::simulation
