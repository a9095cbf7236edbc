#pragma once

#include <gtest/gtest.h>

#include <askbus/time.hpp>

#include <iomanip>
#include <iostream>
#include <optional>

#include "support/full.hpp"

namespace askbus::test {

/// In the full forms these print a measurement, and hold it to its bound unless a sanitizer distorts it.
inline void figure(std::string_view what, double value, std::string_view unit = {}, std::optional<double> bound = {}) {
  if (!full()) return;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::cout << "figure: " << test.name() << ": " << what << ": " << std::fixed
            << std::setprecision(unit.empty() ? 0 : 1) << value << (unit.empty() ? "" : " ") << unit << '\n';
  EXPECT_TRUE(sanitized || value <= bound.value_or(value)) << what << " is over " << bound.value_or(0) << ' ' << unit;
}

inline void figure(std::string_view what, Duration time, std::optional<Duration> bound = {}) {
  const auto to_milliseconds = [](Duration each) { return std::chrono::duration<double, std::milli>(each).count(); };
  figure(what, to_milliseconds(time), "ms", to_milliseconds(bound.value_or(forever)));
}

}  // namespace askbus::test
