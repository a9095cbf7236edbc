#pragma once

#include <cerrno>
#include <cstring>
#include <fstream>

#include "messages.hpp"

namespace word_count {

/// Reads a file in pieces that end between words. It throws a Refusal that names the file.
class Chunks {
 public:
  static constexpr std::size_t size = 256 * askbus::kib;
  static constexpr std::size_t longest_word = 8 * askbus::mib;  ///< A chunk's counts must fit in a message.

  explicit Chunks(const std::string& path) : path_(path), file_(path, std::ios::binary) {
    if (!file_) refuse(std::strerror(errno));
    read_more();
    if (unsent_.starts_with("\xff\xfe") || unsent_.starts_with("\xfe\xff")) refuse("it is UTF-16; save it as UTF-8");
    if (unsent_.starts_with("\xef\xbb\xbf")) unsent_.erase(0, 3);
  }

  [[nodiscard]] bool empty() const { return unsent_.empty(); }

  std::string take() {
    for (std::size_t searched = 0; file_ && unsent_.find_first_of(spaces, searched) == std::string::npos; read_more()) {
      searched = unsent_.size();
      if (searched > longest_word) refuse("it has a word of over 8 MiB");
    }
    std::string chunk = unsent_.substr(0, file_ ? unsent_.find_last_of(spaces) + 1 : std::string::npos);
    unsent_.erase(0, chunk.size());
    if (file_) read_more();
    return chunk;
  }

 private:
  void read_more() {
    const std::size_t before = unsent_.size();
    unsent_.resize(before + size);
    if (file_.read(&unsent_[before], size).bad()) refuse(std::strerror(errno));
    unsent_.resize(before + static_cast<std::size_t>(file_.gcount()));
  }

  [[noreturn]] void refuse(const std::string& why) const { throw askbus::Refusal("unreadable", path_ + ": " + why); }

  std::string path_;
  std::ifstream file_;
  std::string unsent_;
};

}  // namespace word_count
