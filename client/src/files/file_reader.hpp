#pragma once

#include "files/disk.hpp"
#include "files/hasher.hpp"

namespace askbus::files {

/// Reads one regular file from start to end, and hashes it. Every method but the getters may block, and throws Error.
class FileReader {
 public:
  explicit FileReader(Place place);

  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(opened_.st_size); }
  [[nodiscard]] std::uint64_t offset() const { return offset_; }

  /// Exactly the next `length` bytes. Throws if the file has changed since it was opened.
  Bytes read(std::size_t length);

  /// Of all that was read. Call it once.
  Bytes hash() { return hasher_.finish(); }

 private:
  Hasher hasher_;
  Place place_;
  Descriptor file_;
  Status opened_;
  std::uint64_t offset_ = 0;
};

}  // namespace askbus::files
