#include <gmock/gmock.h>

#include <csignal>

#include "support/process.hpp"

namespace askbus::test::broker_test {
namespace {

TEST(BrokerProgram, SaysWhereItListensAndExitsCleanlyOnSigterm) {
  Process broker({program("askbus-broker"), "--listen", "127.0.0.1:0"});
  EXPECT_THAT(broker.ready(), testing::MatchesRegex("127\\.0\\.0\\.1:[1-9][0-9]*"));
  broker.signal(SIGTERM);
  EXPECT_EQ(broker.wait(), 0);
  EXPECT_EQ(broker.out(), "");
}

}  // namespace
}  // namespace askbus::test::broker_test
