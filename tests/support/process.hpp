#pragma once

#include <askbus/time.hpp>

#include <sys/types.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace askbus::test {

/// The path of a program that was built beside the tests.
std::string program(const std::string& name);

/// A child process, with its output collected. It is killed if it outlives this object, or the test's thread.
/// A wait that lasts for `patience` throws, with what the process has written.
class Process {
 public:
  static constexpr Duration patience = std::chrono::seconds(120);

  /// `environment` holds NAME=value entries to add.
  explicit Process(std::vector<std::string> command, std::vector<std::string> environment = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// Waits for the line `ready ...` on standard error, and returns the rest of it.
  std::string ready();

  /// Waits for the next line of standard output.
  std::string next_line(Duration limit = patience);

  void write(std::string_view input);
  void close_input();
  void signal(int number) const;

  /// Closes its input and waits for it to end. Returns its exit status, or 128 plus the signal that ended it.
  int wait(Duration limit = patience);

  [[nodiscard]] pid_t id() const { return id_; }
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;

 private:
  struct Stream {
    std::string text;
    bool ended = false;
    std::jthread reader;
  };

  void collect(Stream& stream, int descriptor);
  template <class Condition>
  void await(std::unique_lock<std::mutex>& lock, const Stream& stream, Duration limit, std::string_view what,
             const Condition& condition);

  std::string name_;
  pid_t id_ = -1;
  int input_ = -1;
  std::optional<int> status_;
  std::size_t lines_end_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Stream out_;
  Stream err_;
};

}  // namespace askbus::test
