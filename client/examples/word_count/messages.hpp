// What the master and its workers say to each other.
#pragma once

#include <askbus/askbus.hpp>

#include <unordered_map>

namespace word_count {

/// Words are what lies between these bytes. Any other byte can be part of one, so the text need not be UTF-8.
inline constexpr std::string_view spaces = " \t\n\v\f\r";

using Counts = std::unordered_map<std::string, std::uint64_t>;

/// Asked of the service "wordcount".
struct CountWords {
  std::string uri;  ///< Of a chunk of text, on the master's file server.
  using Reply = Counts;
  ASKBUS_MESSAGE("wordcount.CountWords", uri);
};

/// Published to the topic "wordcount.progress".
struct Progress {
  std::size_t chunks_counted = 0;
  ASKBUS_MESSAGE("wordcount.Progress", chunks_counted);
};

}  // namespace word_count
