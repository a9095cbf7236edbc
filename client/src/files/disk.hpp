// System calls on files, whose failures are Errors.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "net/descriptor.hpp"

namespace askbus::files {

using net::Descriptor;
using Status = struct stat;

/// Where a file is or will be, and which symbolic links may be followed to find it.
struct Place {
  enum class Links : std::uint8_t {
    any,
    beneath,  ///< Only those that stay within `directory`.
    none,
  };

  int directory = AT_FDCWD;
  std::string path;
  Links links = Links::any;
  std::string name;  ///< What errors call it. A peer is not told where a served file really is.

  /// A path that this process's own user gave. Throws invalid_argument if no file can have it.
  static Place local(const std::string& path);

  [[nodiscard]] Descriptor open(int flags) const;

  /// Throws "cannot VERB NAME: the reason", with the ErrorCode that is nearest to `error_number`.
  [[noreturn]] void fail(std::string_view verb, int error_number) const;

  /// Passes a system call's result on, unless it tells of failure.
  template <class Result>
  Result check(std::string_view verb, Result result) const {
    if (result < 0) fail(verb, errno);
    return result;
  }

  /// Throws `denied` for a directory, a link, a FIFO, a device or a socket.
  void check_regular(const Status& status) const;

  [[nodiscard]] Status status_of(const Descriptor& file) const;
};

/// A path that leads to what is open, whatever has happened to its name.
std::string path_of(const Descriptor& open);

}  // namespace askbus::files
