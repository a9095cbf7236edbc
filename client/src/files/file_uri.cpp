#include "files/file_uri.hpp"

#include <askbus/error.hpp>
#include <askbus/files.hpp>

#include <algorithm>

#include "names.hpp"
#include "text.hpp"

namespace askbus {
namespace files {

FileUri FileUri::parse(std::string_view text) {
  const std::size_t scheme = text.starts_with('/') ? std::string_view::npos : text.find("://");
  const std::size_t start = scheme == std::string_view::npos ? 0 : std::min(text.find('/', scheme + 3), text.size());
  const std::string prefix = concat(uri_root, "/");
  if (!text.substr(start).starts_with(prefix)) {
    throw Error(ErrorCode::invalid_argument,
                concat("malformed URI ", quote(text),
                       ": write askbus://ENV/files/NAME or askbus.tcp://ENV@HOST:PORT/files/NAME"));
  }
  FileUri uri{.server = Uri::parse(text.substr(0, start + uri_root.size())),
              .path = percent_decode(text.substr(start + prefix.size()))};
  uri.server.path = server_path;
  return uri;
}

void check_relative(std::string_view path) {
  const auto refuse = [path](ErrorCode code, std::string_view why) {
    throw Error(code, concat("the path ", quote(path), " ", why));
  };
  if (path.empty()) refuse(ErrorCode::invalid_argument, "names no file");
  if (path.starts_with('/')) refuse(ErrorCode::denied, "is absolute");
  if (path.find('\0') != std::string_view::npos) refuse(ErrorCode::invalid_argument, "holds a NUL byte");
  for (std::string_view rest = path; !rest.empty();) {
    const std::string_view segment = take_segment(rest);
    if (segment == "..") refuse(ErrorCode::denied, "holds \"..\"");
    if (segment.empty() || segment == ".") refuse(ErrorCode::invalid_argument, "has a part that is empty or \".\"");
  }
}

}  // namespace files

std::string file_uri(std::string_view directory_uri, std::string_view relative_path) {
  const bool joined = directory_uri.ends_with('/') || relative_path.empty();
  return concat(directory_uri, joined ? "" : "/", percent_encode(relative_path, "/"));
}

}  // namespace askbus
