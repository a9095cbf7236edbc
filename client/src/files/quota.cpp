#include "files/quota.hpp"

#include <askbus/error.hpp>

#include <filesystem>

#include "text.hpp"

namespace askbus::files {

Quota::Share::Share(Quota& quota, std::uint64_t size) : quota_(quota), size_(size) {
  const std::scoped_lock lock(quota.mutex_);
  if (!quota.measured_ || !quota.has_bytes_for(size) || !quota.has_room_for_a_file()) {
    quota.stored_ = quota.measure();
    quota.measured_ = true;
  }
  if (!quota.has_bytes_for(size)) {
    throw Error(ErrorCode::too_large,
                concat(format_size(size), " would pass the directory's quota of ", format_size(quota.policy_.quota),
                       ": it holds ", format_size(quota.stored_.bytes), ", and ", format_size(quota.under_way_.bytes),
                       " are under way"));
  }
  if (!quota.has_room_for_a_file()) {
    throw Error(ErrorCode::too_large,
                concat("the directory is at its limit of ", quota.policy_.max_files, " files (max_files)"));
  }
  quota.under_way_.bytes += size;
  ++quota.under_way_.files;
}

Quota::Share::~Share() {
  const std::scoped_lock lock(quota_.mutex_);
  if (!under_way_) return;
  quota_.under_way_.bytes -= size_;
  --quota_.under_way_.files;
}

void Quota::Share::store(const std::function<void()>& publish) {
  const std::scoped_lock lock(quota_.mutex_);  // Or a measurement in between would count the file twice.
  publish();
  under_way_ = false;
  quota_.under_way_ = {.bytes = quota_.under_way_.bytes - size_, .files = quota_.under_way_.files - 1};
  quota_.stored_ = {.bytes = quota_.stored_.bytes + size_, .files = quota_.stored_.files + 1};
}

Quota::Use Quota::measure() const {
  namespace fs = std::filesystem;
  Use use;
  std::error_code problem;
  for (fs::recursive_directory_iterator entry(directory_, fs::directory_options::skip_permission_denied, problem);
       !problem && entry != fs::end(entry); entry.increment(problem)) {
    std::error_code not_a_file;  // Or gone by now.
    const std::uintmax_t size = entry->is_symlink(not_a_file) ? 0 : entry->file_size(not_a_file);
    if (!not_a_file) use = {.bytes = use.bytes + size, .files = use.files + 1};
  }
  if (problem) throw Error(ErrorCode::handler_failed, concat("cannot measure the directory: ", problem.message()));
  return use;
}

bool Quota::has_bytes_for(std::uint64_t size) const {
  return size <= policy_.quota && stored_.bytes + under_way_.bytes <= policy_.quota - size;
}

}  // namespace askbus::files
