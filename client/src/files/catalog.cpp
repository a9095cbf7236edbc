#include "files/catalog.hpp"

#include <filesystem>

#include "files/file_uri.hpp"
#include "settings.hpp"

namespace askbus {
namespace files {
namespace {

/// With no symbolic link left in its path.
Place resolved(const std::string& path) {
  Place place = Place::local(path);
  std::error_code problem;
  place.path = std::filesystem::canonical(place.path, problem);
  if (problem) place.fail("find", problem.value());
  return place;
}

std::string last_part(const std::string& path) {
  const std::filesystem::path normal = std::filesystem::path(Place::local(path).path).lexically_normal();
  return (normal.has_filename() ? normal : normal.parent_path()).filename();
}

}  // namespace

std::string Catalog::add_file(std::string_view name, const std::string& path) {
  const Place place = resolved(path);
  place.check_regular(place.status_of(place.open(O_PATH)));
  return add(served_, name, {.real_path = place.path});
}

std::string Catalog::add_directory(std::string_view name, const std::string& path) {
  return add(served_, name, directory_entry(path));
}

std::string Catalog::accept_uploads(std::string_view name, const std::string& path, const UploadPolicy& policy) {
  Entry entry = directory_entry(path);
  entry.quota = std::make_unique<Quota>(path_of(*entry.directory), policy);
  return add(open_to_uploads_, name, std::move(entry));
}

bool Catalog::Entry::same_as(const Entry& other) const {
  if (real_path != other.real_path || quota) return false;
  if (!directory || !other.directory) return !directory && !other.directory;
  return std::filesystem::equivalent(path_of(*directory), path_of(*other.directory));  // It may have been made anew.
}

Catalog::Entry Catalog::directory_entry(const std::string& path) {
  const Place place = resolved(path);
  // NOLINTNEXTLINE(modernize-make-unique): a Descriptor cannot be moved
  return {.real_path = place.path,
          .directory = std::unique_ptr<Descriptor>(new auto(place.open(O_PATH | O_DIRECTORY)))};
}

std::string Catalog::add(Entries& entries, std::string_view name, Entry entry) {
  // "/jars/" is how Spark's users would write it.
  if (name.starts_with('/')) name.remove_prefix(1);
  if (entry.directory && name.ends_with('/')) name.remove_suffix(1);
  if (!entry.directory || !name.empty()) check_relative(name);
  std::string uri = file_uri(root_uri_, name);
  const std::scoped_lock lock(mutex_);
  const auto taken = entries.find(name);
  if (taken == entries.end()) {
    entries.emplace(name, std::move(entry));
  } else if (!taken->second.same_as(entry)) {
    throw Error(ErrorCode::name_taken, concat(uri, " already stands for ", quote(taken->second.real_path)));
  }
  return uri;
}

Place Catalog::find_source(const std::string& path) const {
  if (auto found = find(served_, path)) return std::move(found->first);
  throw Error(ErrorCode::not_found, concat("no file is served as ", quote(path)));
}

Catalog::Destination Catalog::find_destination(const std::string& path) const {
  if (auto found = find(open_to_uploads_, path)) return {.place = std::move(found->first), .quota = *found->second};
  throw Error(ErrorCode::denied, concat(quote(path), " is in no directory that takes uploads (accept_uploads)"));
}

std::optional<std::pair<Place, Quota*>> Catalog::find(const Entries& entries, const std::string& path) const {
  if (path.size() >= PATH_MAX) Place{.name = path}.fail("open", ENAMETOOLONG);
  check_relative(path);
  const std::scoped_lock lock(mutex_);
  if (const auto file = entries.find(path); file != entries.end() && !file->second.directory) {
    return {{{.path = file->second.real_path, .links = Place::Links::none, .name = path}, nullptr}};
  }
  for (std::string_view name = path;;) {
    if (const auto entry = entries.find(name); entry != entries.end() && entry->second.directory) {
      const std::string rest = name == path ? "." : path.substr(name.empty() ? 0 : name.size() + 1);
      return {
          {{.directory = entry->second.directory->get(), .path = rest, .links = Place::Links::beneath, .name = path},
           entry->second.quota.get()}};
    }
    if (name.empty()) return std::nullopt;
    const std::size_t slash = name.rfind('/');
    name = name.substr(0, slash == std::string_view::npos ? 0 : slash);
  }
}

}  // namespace files

std::string FileServer::add_file(const std::string& path) const { return add_file(files::last_part(path), path); }

std::string FileServer::add_file(std::string_view name, const std::string& path) const {
  return catalog_->add_file(name, path);
}

std::string FileServer::add_directory(const std::string& path) const {
  return add_directory(files::last_part(path), path);
}

std::string FileServer::add_directory(std::string_view name, const std::string& path) const {
  return catalog_->add_directory(name, path);
}

std::string FileServer::accept_uploads(const std::string& path, const UploadPolicy& policy) const {
  return accept_uploads(files::last_part(path), path, policy);
}

std::string FileServer::accept_uploads(std::string_view name, const std::string& path,
                                       const UploadPolicy& policy) const {
  return catalog_->accept_uploads(name, path, policy);
}

void FileServer::set_max_transfers(std::size_t count) const {
  check_setting(count > 0, "max_transfers", "more than 0");
  catalog_->max_transfers = count;
}

}  // namespace askbus
