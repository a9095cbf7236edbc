// Runs the project's programs as a user would.
#pragma once

#include <gmock/gmock.h>

#include "support/process.hpp"

namespace askbus::test {

using Words = std::vector<std::string>;

inline Words operator+(Words first, const Words& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

/// `command` inside a line of bash, where it is "$@".
inline Words in_shell(const std::string& line, const Words& command) {
  return Words{"bash", "-o", "pipefail", "-c", line, "bash"} + command;
}

/// `command` with its standard error in its standard output, so that a test can wait for either.
inline Words merged(const Words& command) { return in_shell(R"(exec "$@" 2>&1)", command); }

/// Skips to the next line of output that holds `text`.
inline std::string line_with(Process& process, std::string_view text) {
  std::string line = process.next_line();
  while (line.find(text) == std::string::npos) line = process.next_line();
  return line;
}

struct Finished {
  int status = 0;
  std::string out;
  std::string err;

  bool operator==(const Finished&) const = default;
  friend std::ostream& operator<<(std::ostream& stream, const Finished& run) {
    return stream << "status " << run.status << ", out: " << run.out.substr(0, 2000) << ", err: " << run.err;
  }
};

inline Finished finish(Process& process) {
  const int status = process.wait();
  return {status, process.out(), process.err()};
}

inline Finished run(const Words& command) {
  Process process(command);
  return finish(process);
}

inline Finished printed(const std::string& out) { return {0, out, ""}; }

inline testing::Matcher<Finished> fails(int status, const std::string& cause) {
  using testing::HasSubstr;
  // A sanitizer's report also gives status 1.
  return testing::FieldsAre(status, "", testing::AllOf(HasSubstr(cause), testing::Not(HasSubstr("Sanitizer"))));
}

/// A test with a broker process of its own.
class WithBroker : public testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(broker.err(), testing::Not(testing::HasSubstr("Sanitizer"))); }

  /// The askbus program, with this broker in ASKBUS_BROKER.
  [[nodiscard]] Words askbus(const Words& arguments) const {
    return Words{"env", "ASKBUS_BROKER=" + address, program("askbus")} + arguments;
  }

  Process broker{{program("askbus-broker"), "--listen", "127.0.0.1:0"}};
  const std::string address = broker.ready();
};

}  // namespace askbus::test
