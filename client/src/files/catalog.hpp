#pragma once

#include <askbus/files.hpp>

#include <atomic>
#include <map>
#include <optional>

#include "files/disk.hpp"
#include "files/quota.hpp"

namespace askbus::files {

/// What a FileServer's names stand for. Nothing is ever removed, so what it returns lasts as long as it does. Any
/// thread may call it.
class Catalog {
 public:
  struct Destination {
    Place place;
    Quota& quota;
  };

  explicit Catalog(std::string root_uri) : root_uri_(std::move(root_uri)) {}

  // Each returns the URI.
  std::string add_file(std::string_view name, const std::string& path);
  std::string add_directory(std::string_view name, const std::string& path);
  std::string accept_uploads(std::string_view name, const std::string& path, const UploadPolicy& policy);

  // A peer chose `path`. The longest name that it starts with decides. Neither touches the disk.
  [[nodiscard]] Place find_source(const std::string& path) const;
  [[nodiscard]] Destination find_destination(const std::string& path) const;

  std::atomic<std::size_t> max_transfers = FileServer::default_max_transfers;

 private:
  struct Entry {
    std::string real_path;
    std::unique_ptr<Descriptor> directory = {};  ///< Null for a file.
    std::unique_ptr<Quota> quota = {};

    /// Whether adding `other` would change nothing.
    [[nodiscard]] bool same_as(const Entry& other) const;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  static Entry directory_entry(const std::string& path);
  std::string add(Entries& entries, std::string_view name, Entry entry);
  [[nodiscard]] std::optional<std::pair<Place, Quota*>> find(const Entries& entries, const std::string& path) const;

  const std::string root_uri_;
  mutable std::mutex mutex_;
  Entries served_;
  Entries open_to_uploads_;
};

}  // namespace askbus::files
