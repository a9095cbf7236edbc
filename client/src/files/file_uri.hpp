// How files are named in URIs and on the wire.
#pragma once

#include <askbus/address.hpp>

namespace askbus::files {

inline constexpr std::string_view uri_root = "/files";
inline constexpr std::string_view server_path = "/system/files";

struct FileUri {
  Uri server;
  std::string path;  ///< What follows `/files/`, decoded. Only the server judges it.

  /// Throws invalid_argument, quoting `text`.
  static FileUri parse(std::string_view text);
};

/// Throws unless `path` is names with a `/` between each two: `denied` if it is absolute or holds `..`.
void check_relative(std::string_view path);

}  // namespace askbus::files
