#pragma once

#include <askbus/future.hpp>

namespace askbus::testkit {

/// What the kit throws when a test does not get what it expects. Any test framework reports it as a failure.
class Unexpected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Waits for a future that must fail, and returns its Error.
template <class T>
Error expect_error(const Future<T>& future) {
  const Result<T> result = future.result();
  if (result) throw Unexpected("expected an error, and got a reply");
  return result.error();
}

}  // namespace askbus::testkit
