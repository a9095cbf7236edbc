#include "files/disk.hpp"

#include <askbus/error.hpp>

#include <array>
#include <climits>
#include <deque>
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
  return std::generic_category().message(error_number);
}

/// Opens a link itself, and not what it leads to.
Descriptor open_part(const Place& place, int directory, const std::string& name) {
  constexpr int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  int number = ::openat(directory, name.c_str(), flags | O_DIRECTORY);  // Only this mounts an automount point.
  if (number < 0 && errno == ENOTDIR) number = ::openat(directory, name.c_str(), flags);
  return {place.check("open", number), "openat"};
}

std::string target_of(const Place& place, const Descriptor& link) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = place.check("open", ::readlinkat(link.get(), "", target.data(), target.size()));
  return {target.data(), static_cast<std::size_t>(size)};
}

Descriptor open_path(const Place& place, int directory, const std::string& path, int flags) {
  return {place.check("open", ::openat(directory, path.c_str(), flags | O_CLOEXEC)), "openat"};
}

/// Opens a path one part at a time. The kernel follows no link and sees no "..", and each part is examined through its
/// descriptor, so no rename can lead outside. openat2 would do this, but systemd's DynamicUser refuses that call.
Descriptor walk(const Place& place, int flags) {
  struct Step {
    Step(const Place& place, int directory, const std::string& name) : file(open_part(place, directory, name)) {}
    Descriptor file;
  };
  std::deque<Step> trail;  // ".." goes back along it, and so never above its start.
  std::deque<std::string> ahead;
  const auto insert_ahead = [&](const std::filesystem::path& path) {
    if (path.is_absolute() && place.links == Place::Links::beneath) place.fail("open", EXDEV);
    ahead.insert(ahead.begin(), path.begin(), path.end());
  };

  trail.emplace_back(place, place.directory, place.path.starts_with('/') ? "/" : ".");
  insert_ahead(place.path);
  int links_left = place.links == Place::Links::none ? 0 : 40;  // The kernel's limit.
  while (!ahead.empty()) {
    const std::string name = std::move(ahead.front());
    ahead.pop_front();
    if (name.empty() || name == "." || name == "/") continue;
    if (name == "..") {
      if (trail.size() == 1) place.fail("open", EXDEV);
      trail.pop_back();
      continue;
    }
    const Descriptor& file = trail.emplace_back(place, trail.back().file.get(), name).file;
    const mode_t mode = place.status_of(file).st_mode;
    if (S_ISLNK(mode)) {
      if (links_left-- == 0) place.fail("open", ELOOP);
      insert_ahead(target_of(place, file));
      trail.pop_back();
    } else if (!S_ISDIR(mode) && !ahead.empty()) {
      place.fail("open", ENOTDIR);
    }
  }
  return open_path(place, AT_FDCWD, path_of(trail.back().file), flags);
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
  return links == Links::any ? open_path(*this, directory, path, flags) : walk(*this, flags);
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
