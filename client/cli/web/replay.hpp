#pragma once

#include "web/board.hpp"
#include "web/message_log.hpp"

namespace askbus::cli {

/// Fills both from a capture, as far as the log holds it. Throws if it cannot be read.
void replay(const std::string& file, MessageLog& log, Board& board);

}  // namespace askbus::cli
