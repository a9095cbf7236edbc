// The file server, and the options of RpcEnv::fetch_file and upload_file.
#pragma once

#include <askbus/limits.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace askbus {
namespace files {
class Catalog;
}

/// In bytes.
struct Progress {
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

/// Called as chunks pass, and never at two places at once. For an async_ call from an endpoint it runs in that
/// endpoint's turn. Otherwise it runs on the transfer's thread, holds the transfer up, and fails it by throwing; a call
/// that has begun there may outlast cancel().
using ProgressCallback = std::function<void(Progress)>;

struct FetchOptions {
  /// Replace a local file of that name. Otherwise the fetch fails with `name_taken`.
  bool overwrite = true;

  ProgressCallback on_progress = {};
};

struct UploadOptions {
  /// Replace the server's file of that name, if its UploadPolicy allows that.
  bool overwrite = false;

  ProgressCallback on_progress = {};
};

/// What others may write into a directory. Its present files and the uploads under way count against both limits.
struct UploadPolicy {
  std::uint64_t quota = 1024 * mib;
  std::uint64_t max_files = 100'000;

  /// An upload that asks to may replace a file.
  bool allow_overwrite = false;
};

/// Gives an env's files names under `askbus://ENV/files`. Any thread may call it.
///
/// Each method returns the URI, and throws `not_found`, `denied`, `invalid_argument`, or `name_taken` if the name
/// stands for something else. A name may hold any bytes but NUL; `/` divides it. Without one, the last part of the path
/// is the name. A directory with the empty name is `/files` itself.
class FileServer {
 public:
  static constexpr std::size_t default_max_transfers = 256;

  /// For the library.
  explicit FileServer(std::shared_ptr<files::Catalog> catalog) : catalog_(std::move(catalog)) {}

  std::string add_file(const std::string& path) const;
  std::string add_file(std::string_view name, const std::string& path) const;

  /// Serves the regular files beneath it, as they are when they are asked for.
  std::string add_directory(const std::string& path) const;
  std::string add_directory(std::string_view name, const std::string& path) const;

  /// Lets others write into it and its subdirectories. To let them read too, call add_directory() as well.
  std::string accept_uploads(const std::string& path, const UploadPolicy& policy = {}) const;
  std::string accept_uploads(std::string_view name, const std::string& path, const UploadPolicy& policy = {}) const;

  /// How many transfers it keeps open at once. Each has a thread.
  void set_max_transfers(std::size_t count) const;

 private:
  std::shared_ptr<files::Catalog> catalog_;
};

/// The URI of `relative_path` in a served directory, with the bytes that a URI cannot hold written as `%XX`.
std::string file_uri(std::string_view directory_uri, std::string_view relative_path);

}  // namespace askbus
