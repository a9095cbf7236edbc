#pragma once

#include "web/access.hpp"
#include "web/board.hpp"
#include "web/message_log.hpp"
#include "web/tapper.hpp"

namespace askbus::cli {

/// Answers the page's requests.
class Site {
 public:
  /// What the page is looking at.
  struct Attention {
    TimePoint last_asked = {};
    std::string env = {};
  };

  /// `tapper` is null for a capture.
  Site(const Access& access, const Board& board, const MessageLog& log, Tapper* tapper)
      : access_(access), board_(board), log_(log), tapper_(tapper) {}

  [[nodiscard]] http::HttpServer::Site for_server();

  /// Any thread may call it.
  [[nodiscard]] Attention attention() const;

 private:
  http::Page answer(const http::Request& request);
  http::Page list(const http::Request& request);
  void attend_to(std::string env);

  const Access& access_;
  const Board& board_;
  const MessageLog& log_;
  Tapper* const tapper_;
  mutable std::mutex mutex_;
  Attention attention_;
};

}  // namespace askbus::cli
