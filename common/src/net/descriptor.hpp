#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace askbus::net {

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes the result of the system call `what`, and throws if that failed.
  Descriptor(int result, const char* what) : number_(result) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

}  // namespace askbus::net
