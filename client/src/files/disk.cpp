#include "files/disk.hpp"

#include <askbus/error.hpp>

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <filesystem>

#include "text.hpp"

namespace askbus::files {
namespace {

ErrorCode code_for(int error_number) {
  switch (error_number) {
    case ENOENT:
    case ENOTDIR: return ErrorCode::not_found;
    case EACCES:
    case EPERM:
    case EROFS:
    case EXDEV:
    case ELOOP: return ErrorCode::denied;
    case EEXIST: return ErrorCode::name_taken;
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return ErrorCode::too_large;
    case EMFILE:
    case ENFILE:
    case EAGAIN: return ErrorCode::overloaded;
    case ENAMETOOLONG: return ErrorCode::invalid_argument;
    default: return ErrorCode::handler_failed;
  }
}

std::string reason_for(int error_number, Place::Links links) {
  if (error_number == EXDEV) return "a symbolic link on the way is absolute, or leaves the directory";
  if (error_number == ELOOP && links == Place::Links::none) return "a symbolic link has taken its place";
  if (error_number == EEXIST) return "it exists already (overwrite)";
  if (error_number == ENOSYS) return "openat2 is missing; it needs Linux 5.6 or later";
  return std::generic_category().message(error_number);
}

}  // namespace

Place Place::local(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    throw Error(ErrorCode::invalid_argument, concat("the local path ", quote(path), " is empty or holds a NUL byte"));
  }
  Place place{.name = path};
  std::error_code problem;
  place.path = std::filesystem::absolute(path, problem);  // The working directory may change before it is opened.
  if (problem) place.fail("find", problem.value());
  return place;
}

Descriptor Place::open(int flags) const {
  open_how how{.flags = static_cast<std::uint64_t>(flags | O_CLOEXEC)};
  if (links == Links::beneath) how.resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS;
  if (links == Links::none) how.resolve = RESOLVE_NO_SYMLINKS;
  // The kernel gives up on a link that holds ".." if anything on the machine is renamed meanwhile.
  constexpr int most_tries = 100;
  for (int tries = 1;; ++tries) {
    const auto number = static_cast<int>(::syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how));
    if (number >= 0 || errno != EAGAIN || tries == most_tries) return {check("open", number), "openat2"};
  }
}

void Place::fail(std::string_view verb, int error_number) const {
  throw Error(code_for(error_number), concat("cannot ", verb, " ", quote(name), ": ", reason_for(error_number, links)));
}

void Place::check_regular(const Status& status) const {
  if (S_ISREG(status.st_mode)) return;
  throw Error(ErrorCode::denied,
              concat(quote(name), S_ISDIR(status.st_mode) ? " is a directory" : " is not a regular file"));
}

Status Place::status_of(const Descriptor& file) const {
  Status status{};
  check("examine", ::fstat(file.get(), &status));
  return status;
}

std::string path_of(const Descriptor& open) { return concat("/proc/self/fd/", open.get()); }

}  // namespace askbus::files
