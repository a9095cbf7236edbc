#pragma once

#include <askbus/files.hpp>

#include <mutex>

namespace askbus::files {

/// Keeps what a directory holds, and what is on its way there, within an UploadPolicy. Any thread may call it.
class Quota {
 public:
  /// Room for one upload, which is given back unless the file is stored.
  class Share {
   public:
    /// May read the whole directory. Throws too_large.
    Share(Quota& quota, std::uint64_t size);
    ~Share();
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;

    /// Runs `publish`, after which the bytes count as stored and no longer as under way.
    void store(const std::function<void()>& publish);

   private:
    Quota& quota_;
    std::uint64_t size_;
    bool under_way_ = true;
  };

  Quota(std::string directory, const UploadPolicy& policy) : directory_(std::move(directory)), policy_(policy) {}

  [[nodiscard]] const UploadPolicy& policy() const { return policy_; }

 private:
  struct Use {
    std::uint64_t bytes = 0;
    std::uint64_t files = 0;
  };

  [[nodiscard]] Use measure() const;
  [[nodiscard]] bool has_bytes_for(std::uint64_t size) const;
  [[nodiscard]] bool has_room_for_a_file() const { return stored_.files + under_way_.files < policy_.max_files; }

  const std::string directory_;
  const UploadPolicy policy_;
  std::mutex mutex_;
  bool measured_ = false;
  Use stored_;  // Too high once files have been replaced or removed, so it is measured again before a refusal.
  Use under_way_;
};

}  // namespace askbus::files
