#include "files/file_writer.hpp"

#include <askbus/limits.hpp>

#include <sys/statvfs.h>

#include <csignal>
#include <filesystem>

#include "names.hpp"
#include "text.hpp"

namespace askbus::files {
namespace {

Descriptor open_parent(Place place) {
  place.path = std::filesystem::path(place.path).replace_filename(".");
  return place.open(O_RDONLY | O_DIRECTORY);
}

std::string new_hidden_name() { return concat(".askbus-", new_incarnation(), ".part"); }

/// A write past RLIMIT_FSIZE signals the thread that made it. Blocked, that is an error and not the process's end.
void block_file_size_signal() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGXFSZ);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

FileWriter::FileWriter(Place place, bool overwrite, Draft draft)
    : place_(std::move(place)),
      overwrite_(overwrite),
      name_(std::filesystem::path(place_.path).filename()),
      directory_(open_parent(place_)),
      file_(create(draft)) {
  block_file_size_signal();
}

FileWriter::~FileWriter() {
  if (!hidden_name_.empty()) ::unlinkat(directory_.get(), hidden_name_.c_str(), 0);
}

// Throws if the name may not be taken. Returns the permissions for the file: no more than those of one that it
// replaces.
mode_t FileWriter::examine_target() const {
  Status status{};
  if (::fstatat(directory_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0) {
    if (errno != ENOENT) place_.fail("create", errno);
    return DEFFILEMODE;
  }
  place_.check_regular(status);
  if (!overwrite_) place_.fail("create", EEXIST);
  return status.st_mode & ACCESSPERMS;
}

Descriptor FileWriter::create(Draft draft) {
  const mode_t mode = examine_target();
  if (draft == Draft::nameless) {
    const int number = ::openat(directory_.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (number >= 0 || errno != EOPNOTSUPP) return {place_.check("create", number), "openat"};
  }
  hidden_name_ = new_hidden_name();
  const int number = ::openat(directory_.get(), hidden_name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  return {place_.check("create", number), "openat"};
}

void FileWriter::check_room_for(std::uint64_t size) const {
  struct statvfs disk{};
  place_.check("examine the disk of", ::fstatvfs(file_.get(), &disk));
  const bool tells_its_size = disk.f_blocks > 0 && disk.f_frsize > 0;
  if (tells_its_size && size / disk.f_frsize > disk.f_bfree)
    place_.fail(concat("write ", format_size(size), " to"), ENOSPC);
}

void FileWriter::write(std::span<const std::uint8_t> bytes) {
  hasher_.add(bytes);
  written_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t taken = place_.check("write", TEMP_FAILURE_RETRY(::write(file_.get(), bytes.data(), bytes.size())));
    bytes = bytes.subspan(static_cast<std::size_t>(taken));
  }
  // Waits for the last stretch and starts the next, so that the disk keeps up and the final fsync is short.
  constexpr std::uint64_t stretch = 16 * mib;
  if (written_ - flushed_ < stretch) return;
  place_.check("write", ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE));
  flushed_ = written_;
}

void FileWriter::seal(const Bytes& hash) {
  if (hasher_.finish() != hash) {
    throw Error(ErrorCode::bad_message, concat("what arrived for ", quote(place_.name), " does not match its hash"));
  }
  place_.check("write", ::fsync(file_.get()));
}

void FileWriter::publish() {
  if (overwrite_) {
    std::ignore = examine_target();
    if (hidden_name_.empty()) link_as(hidden_name_ = new_hidden_name());
    place_.check("create", ::renameat(directory_.get(), hidden_name_.c_str(), directory_.get(), name_.c_str()));
    hidden_name_.clear();
  } else {
    link_as(name_);  // Unlike a rename it never replaces, whatever has appeared meanwhile.
  }
  place_.check("write", ::fsync(directory_.get()));
}

void FileWriter::link_as(const std::string& name) const {
  const std::string draft = path_of(file_);
  place_.check("create", ::linkat(AT_FDCWD, draft.c_str(), directory_.get(), name.c_str(), AT_SYMLINK_FOLLOW));
}

}  // namespace askbus::files
