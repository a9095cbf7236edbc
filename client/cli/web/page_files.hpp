#pragma once

#include <map>
#include <string_view>

namespace askbus::cli {

/// The files of `page/`, by name. The build writes its definition.
const std::map<std::string_view, std::string_view>& page_files();

}  // namespace askbus::cli
