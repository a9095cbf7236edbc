#pragma once

#include "web/message_list.hpp"

namespace askbus::cli {

/// One message, and what it led to in other envs.
struct Waterfall {
  struct Span {
    MessageRow message;
    std::optional<MessageRow> answer;
    std::size_t depth = 0;
    ASKBUS_FIELDS(message, answer, depth);
  };

  std::vector<Span> spans;   ///< Each before those that it led to.
  bool is_inferred = false;  ///< It has no trace, so what an endpoint posts is put down to the oldest ask that it has.
  bool is_cut = false;
  ASKBUS_FIELDS(spans, is_inferred, is_cut);
};

/// For an answer it is that of its ask. It has no span if the log no longer has that number.
Waterfall waterfall_of(const MessageLog::Contents& log, std::uint64_t number);

}  // namespace askbus::cli
