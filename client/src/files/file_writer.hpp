#pragma once

#include "files/disk.hpp"
#include "files/hasher.hpp"

namespace askbus::files {

/// Writes one file, which appears under its name only when it is whole, checked and on the disk. Until then it has no
/// name at all, so that even a crash leaves nothing. Every method may block, and throws Error.
class FileWriter {
 public:
  /// A hidden name is what a file system without O_TMPFILE, such as NFS, gets.
  enum class Draft : std::uint8_t { nameless, hidden };

  FileWriter(Place place, bool overwrite, Draft draft = Draft::nameless);
  ~FileWriter();
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;

  /// Throws too_large now, rather than after it has filled the disk.
  void check_room_for(std::uint64_t size) const;

  void write(std::span<const std::uint8_t> bytes);

  /// Checks the hash of all that was written, and waits for the disk.
  void seal(const Bytes& hash);

  void publish();

 private:
  [[nodiscard]] mode_t examine_target() const;
  Descriptor create(Draft draft);
  void link_as(const std::string& name) const;

  Hasher hasher_;
  Place place_;
  bool overwrite_;
  std::string name_;
  std::string hidden_name_;
  Descriptor directory_;
  Descriptor file_;
  std::uint64_t written_ = 0;
  std::uint64_t flushed_ = 0;
};

}  // namespace askbus::files
