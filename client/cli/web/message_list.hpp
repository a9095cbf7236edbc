// The messages of a log, as the page is sent them.
#pragma once

#include <askbus/fields.hpp>

#include "tap/filter.hpp"
#include "web/message_log.hpp"

namespace askbus::cli {

struct MessageRow {
  std::uint64_t number = 0;
  std::uint64_t time_us = 0;
  std::string kind;
  std::string from;
  std::string to;
  std::string type;
  std::uint64_t bytes = 0;
  std::optional<std::uint64_t> latency_us;
  bool failed = false;
  std::string trace;
  std::string headers;
  std::optional<std::string> body;  ///< JSON, as text, since a browser would round long integers.
  ASKBUS_FIELDS(number, time_us, kind, from, to, type, bytes, latency_us, failed, trace, headers, body);
};

/// Without `whole` a long body is cut.
MessageRow row_of(const MessageLog::Contents& log, std::uint64_t number, bool whole);

struct MessageList {
  std::vector<MessageRow> rows;  ///< The oldest first.
  std::uint64_t next = 0;        ///< Where to go on from.
  std::uint64_t dropped = 0;     ///< They fit the filter, and came too fast to be among the rows.
  std::uint64_t unread = 0;      ///< They left the log before they were searched.
  bool has_more = false;
  std::vector<std::string> remarks;
  bool is_attached = false;
  ASKBUS_FIELDS(rows, next, dropped, unread, has_more, remarks, is_attached);
};

/// A screenful of those from the number `from` on that pass: the newest, or else the first.
MessageList list_messages(const MessageLog::Contents& log, const Filter& filter, std::uint64_t from, bool newest);

}  // namespace askbus::cli
