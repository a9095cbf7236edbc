#include "web/message_list.hpp"

#include "json/json.hpp"
#include "style.hpp"

namespace askbus::cli {

MessageRow row_of(const MessageLog::Contents& log, std::uint64_t number, bool whole) {
  constexpr std::size_t longest_body = 200;
  const Event& event = log.at(number);
  MessageRow row{number,
                 event.time_us,
                 printable(event.kind == "cancel" && event.is_failure() ? event.reason : event.kind),
                 printable(concat(event.from.env, event.from.path)),
                 printable(concat(event.to.env, event.to.path)),
                 printable(event.type),
                 event.bytes,
                 event.latency_us,
                 event.is_failure(),
                 printable(event.trace()),
                 event.headers.empty() || !whole ? "" : to_json(event.headers)};
  if (event.body) row.body = event.body->empty() ? "" : to_json(*event.body);
  if (row.body && !whole) row.body = shortened(*row.body, longest_body);
  return row;
}

MessageList list_messages(const MessageLog::Contents& log, const Filter& filter, std::uint64_t from, bool newest) {
  constexpr std::size_t most_rows = 100;
  MessageList list{.next = std::clamp(from, log.first, log.end()),
                   .unread = from != 0 && from < log.first ? log.first - from : 0};
  std::deque<std::uint64_t> chosen;
  for (; list.next < log.end() && (newest || chosen.size() < most_rows); ++list.next) {
    if (filter.passes(log.at(list.next))) chosen.push_back(list.next);
    if (chosen.size() <= most_rows) continue;
    chosen.pop_front();
    if (from != 0) ++list.dropped;
  }
  list.has_more = list.next < log.end();
  for (const std::uint64_t number : chosen) list.rows.push_back(row_of(log, number, false));
  for (const auto& [before, text] : log.remarks) {
    if (before >= from) list.remarks.push_back(text);
  }
  return list;
}

}  // namespace askbus::cli
