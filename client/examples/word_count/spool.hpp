#pragma once

#include <filesystem>
#include <fstream>

#include "messages.hpp"

namespace word_count {

/// A temporary directory on an env's file server, where chunks of text wait for workers to fetch them.
class Spool {
 public:
  explicit Spool(askbus::RpcEnv& env) : directory_(std::filesystem::temp_directory_path() / "wordcount-XXXXXX") {
    if (mkdtemp(directory_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), directory_);
    uri_ = env.file_server().add_directory(directory_);
  }

  ~Spool() {
    std::error_code ignored;
    std::filesystem::remove_all(directory_, ignored);
  }

  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  /// Returns the chunk's name.
  std::string add(std::string_view text) {
    std::string name = std::to_string(++added_);
    std::ofstream file(directory_ + "/" + name, std::ios::binary);
    if (!(file << text).flush()) throw std::system_error(errno, std::generic_category(), directory_);
    return name;
  }

  [[nodiscard]] std::string uri_of(const std::string& name) const { return askbus::file_uri(uri_, name); }
  void remove(const std::string& name) const { std::filesystem::remove(directory_ + "/" + name); }

 private:
  std::string directory_;
  std::string uri_;
  std::size_t added_ = 0;
};

}  // namespace word_count
