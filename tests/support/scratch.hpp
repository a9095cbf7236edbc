// Files for a test to work on.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <sstream>

namespace askbus::test {

/// The same bytes for the same arguments, with no pattern that could hide a misplaced chunk.
inline std::string noise(std::size_t size, unsigned seed = 1) {
  std::minstd_rand random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8U);
  return bytes;
}

/// A new directory, which is removed with all that is in it.
class Scratch {
 public:
  Scratch() : path_(std::filesystem::canonical(std::filesystem::temp_directory_path()) / "askbus-test-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), "mkdtemp");
  }
  ~Scratch() { std::filesystem::remove_all(path_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  /// Makes the directories on the way too. Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const {
    const std::filesystem::path file = *this / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

  /// For a file too large to hold in memory. No two of its mebibytes are the same.
  void write_noise(const std::string& name, std::size_t mebibytes) const {
    std::string block = noise(std::size_t{1} << 20U);
    std::ofstream file(*this / name, std::ios::binary);
    for (std::size_t index = 0; index < mebibytes; ++index) {
      const std::string number = std::to_string(index);
      file << block.replace(0, number.size(), number);
    }
    if (!file.flush()) throw std::runtime_error("cannot write " + name);
  }

  [[nodiscard]] std::string read(const std::string& name) const {
    const std::ifstream file(*this / name, std::ios::binary);
    if (!file) throw std::runtime_error("there is no file " + name);
    return (std::ostringstream() << file.rdbuf()).str();
  }

  /// Of the top level, hidden ones included.
  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) found.insert(entry.path().filename());
    return found;
  }

  /// The sizes of the files in it that a process has open, even if they have no name.
  [[nodiscard]] std::vector<std::uintmax_t> open_files(const std::string& process = "self") const {
    std::vector<std::uintmax_t> sizes;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/" + process + "/fd")) {
      std::error_code closed;
      if (!std::filesystem::read_symlink(entry, closed).string().starts_with(path_ + "/")) continue;
      if (const auto size = std::filesystem::file_size(entry, closed); !closed) sizes.push_back(size);
    }
    return sizes;
  }

 private:
  std::string path_;
};

}  // namespace askbus::test
