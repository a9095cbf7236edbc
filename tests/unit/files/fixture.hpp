#pragma once

#include <askbus/testkit.hpp>

#include <gmock/gmock.h>

#include "support/routes.hpp"
#include "support/scratch.hpp"

namespace askbus::test {

/// More than can be in flight, so at its first progress report a transfer is far from its end.
inline constexpr std::size_t long_enough = 2 * mib;

/// Matches a function that throws such an Error.
inline auto fails(ErrorCode code, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code), testing::Property(&Error::what, testing::HasSubstr(text))));
}

/// Calls `action` at a transfer's first progress report.
inline ProgressCallback midway(std::function<void()> action) {
  return [action = std::move(action)](Progress) mutable {
    if (action) std::exchange(action, nullptr)();
  };
}

/// `theirs` is the server's directory, and `ours` the client's.
class FileRoutes : public Routes {
 protected:
  void TearDown() override { stop(); }

  std::string serve_theirs() { return server().file_server().add_directory("dir", theirs.path()); }
  std::string open_theirs(const UploadPolicy& policy = {}) {
    return server().file_server().accept_uploads("dir", theirs.path(), policy);
  }

  auto fetching(const std::string& file, const FetchOptions& options = {}) {
    return [=, this] { client().fetch_file(file, ours / "copy", options); };
  }
  auto uploading(const std::string& path, const std::string& file, const UploadOptions& options = {}) {
    return [=, this] { client().upload_file(path, file, options); };
  }

  /// Waits for the transfers that `env` has open now to end.
  static void settle(RpcEnv& env) {
    testkit::Probe<> probe(env);
    for (const RpcEndpointRef& transfer : env.select("/system/*/*").identify().get()) {
      probe.watch(transfer);
      probe.expect_terminated(std::chrono::minutes(2));
    }
  }

  void expect_nothing_left_in(const Scratch& directory) {
    settle(client());
    settle(server());
    EXPECT_THAT(directory.names(), testing::IsEmpty());
    EXPECT_THAT(ours.open_files(), testing::IsEmpty());
    EXPECT_THAT(theirs.open_files(), testing::IsEmpty());
  }

  Scratch theirs;
  Scratch ours;
};

}  // namespace askbus::test
