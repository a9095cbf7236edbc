#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace askbus::net {

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes the result of the system call `what`, and throws if that failed.
  Descriptor(int result, const char* what) : number_(result) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  }
  ~Descriptor() { ::close(number_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

}  // namespace askbus::net
