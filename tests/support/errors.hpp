// Checks on an Error's code and text, for EXPECT_TRUE.
#pragma once

#include <askbus/testkit.hpp>

#include <gtest/gtest.h>

namespace askbus::test {

using Phrases = std::initializer_list<std::string_view>;

inline testing::AssertionResult is_error(const Error& error, ErrorCode code, Phrases phrases = {}) {
  const std::string_view text = error.what();
  if (error.code() != code) return testing::AssertionFailure() << "the error is " << error.code() << ": " << text;
  for (const std::string_view phrase : phrases) {
    if (text.find(phrase) == std::string_view::npos)
      return testing::AssertionFailure() << '"' << phrase << "\" is not in: " << text;
  }
  return testing::AssertionSuccess();
}

template <class T>
testing::AssertionResult fails(const Future<T>& future, ErrorCode code, Phrases phrases = {}) {
  return is_error(testkit::expect_error(future), code, phrases);
}

template <std::invocable Function>
testing::AssertionResult throws(const Function& function, ErrorCode code, Phrases phrases = {}) {
  try {
    static_cast<void>(function());
  } catch (const Error& error) {
    return is_error(error, code, phrases);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace askbus::test
