// What the master and its workers say to each other.
#pragma once

#include <askbus/askbus.hpp>

#include <unordered_map>

namespace word_count {

/// Words are what lies between these bytes. Any other byte can be part of one, so the text need not be UTF-8.
inline constexpr std::string_view spaces = " \t\n\v\f\r";

using Counts = std::unordered_map<std::string, std::uint64_t>;

struct RegisterWorker {
  askbus::RpcEndpointRef worker;
  ASKBUS_MESSAGE("wordcount.RegisterWorker", worker);
};

struct CountWords {
  std::string text;
  using Reply = Counts;
  ASKBUS_MESSAGE("wordcount.CountWords", text);
};

}  // namespace word_count
