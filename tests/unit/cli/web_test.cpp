// What the page is told of messages.
#include <gmock/gmock.h>

#include "web/waterfall.hpp"

namespace askbus::cli::web_test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::string_view one_trace = "00-11111111111111111111111111111111-aaaaaaaaaaaaaaaa-01";
constexpr std::string_view other_trace = "00-22222222222222222222222222222222-bbbbbbbbbbbbbbbb-01";

class LoggedMessages : public testing::Test {
 protected:
  static Event::Party party(std::string_view name) {
    const std::size_t slash = std::min(name.find('/'), name.size());
    return {name.substr(0, slash), name.substr(slash)};
  }

  void add(std::string_view kind, std::string_view from, std::string_view to, std::string_view type, std::uint64_t id,
           std::string_view trace = {}) {
    log.show({.time_us = time_us += 100,
              .kind = kind,
              .from = party(from),
              .to = party(to),
              .type = type,
              .id = id,
              .traceparent = trace});
  }

  std::vector<std::string> waterfall(std::uint64_t number) {
    std::vector<std::string> lines;
    for (const Waterfall::Span& span : log.read([number](const auto& all) { return waterfall_of(all, number); }).spans)
      lines.push_back(
          concat(std::string(span.depth, ' '), span.message.type, span.answer ? " " + span.answer->kind : ""));
    return lines;
  }

  MessageList list(const Filter& filter, std::uint64_t from, bool newest) {
    return log.read([&](const auto& all) { return list_messages(all, filter, from, newest); });
  }

  MessageLog log{{.own_env = "web", .most_bytes = 100 * kib}};
  std::uint64_t time_us = 0;
};

TEST_F(LoggedMessages, WithoutATraceArePutDownToTheOldestAskOfTheirSender) {
  add("ask", "x", "shop/user/desk", "First", 1);
  add("ask", "y", "shop/user/desk", "Second", 1);
  add("ask", "shop/user/desk/child", "bank/entities/accounts/leo", "Pay", 1);
  add("send", "shop/user/other", "log/user/log", "Unrelated", 0);
  add("send", "bank/user/accounts/leo", "log/user/log", "Note", 0);
  add("error", "bank/entities/accounts/leo", "shop/user/desk/child", "Pay", 1);
  add("reply", "shop/user/desk", "x", "First", 1);
  add("ask", "shop/user/desk", "bank/user/till", "Lost", 2);
  add("reply", "shop/user/desk", "y", "Second", 1);
  add("send", "shop/user/desk", "log/topics/sold", "Straggler", 0);
  time_us += 5000;
  add("send", "shop/user/desk", "log/user/log", "Late", 0);

  EXPECT_THAT(waterfall(1), ElementsAre("First reply", " Pay error", "  Note"));
  EXPECT_EQ(waterfall(7), waterfall(1));
  EXPECT_THAT(waterfall(2), ElementsAre("Second reply", " Lost", " Straggler"));
  EXPECT_THAT(waterfall(99), IsEmpty());
}

TEST_F(LoggedMessages, AreNotPutDownToAnAskWhoseAnswerMayHaveBeenMissed) {
  add("ask", "x", "shop/user/desk", "Before", 1);
  log.note_gap();
  add("ask", "x", "shop/user/desk", "After", 2);
  add("ask", "shop/user/desk", "bank/user/till", "Pay", 1);
  EXPECT_THAT(waterfall(1), ElementsAre("Before"));
  EXPECT_THAT(waterfall(2), ElementsAre("After", " Pay"));
}

TEST_F(LoggedMessages, WithATraceKeepToItAndTheirAnswersHaveItToo) {
  add("ask", "x", "shop/user/desk", "First", 1, one_trace);
  add("ask", "y", "shop/user/desk", "Second", 1, other_trace);
  add("send", "shop/user/other", "bank/user/till", "Order", 0, other_trace);
  add("reply", "shop/user/desk", "y", "Second", 1);
  add("ask", "bank/user/till", "log/user/log", "Note", 1, other_trace);
  add("item", "shop/user/desk", "y", "Second", 1);
  add("cancel", "x", "shop/user/desk", "First", 1);

  EXPECT_THAT(waterfall(1), ElementsAre("First cancel"));
  EXPECT_THAT(waterfall(2), ElementsAre("Second reply", " Order", "  Note"));
  std::vector<std::uint64_t> numbers;
  for (const MessageRow& row : list({.traces = {Filter::parse_trace(other_trace)}}, 0, true).rows)
    numbers.push_back(row.number);
  EXPECT_THAT(numbers, ElementsAre(2, 3, 4, 5, 6));
  EXPECT_EQ(Filter::parse_trace(std::string(32, 'A')), std::string(32, 'a'));
  EXPECT_THROW(Filter::parse_trace("1234"), Error);
}

TEST_F(LoggedMessages, ThatComeTooFastAreDroppedAndEachIsAccountedFor) {
  add("ask", "web", "shop/system/inspect", "askbus.Inspect", 1);
  for (int count = 0; count < 5000; ++count) add("send", "x", "shop/user/desk", "Flood", 0);
  const MessageList newest = list({}, 1, true);
  EXPECT_EQ(newest.rows.back().number, 5000U);
  EXPECT_GT(newest.unread, 4000U);
  EXPECT_GT(newest.dropped, 0U);
  EXPECT_EQ(newest.rows.size() + newest.dropped + newest.unread, 5000U);
  EXPECT_THAT(list({}, newest.next, true).rows, IsEmpty());

  const MessageList first = list({}, 0, false);
  EXPECT_TRUE(first.has_more);
  EXPECT_EQ(list({}, first.next, false).rows.front().number, first.rows.back().number + 1);
}

}  // namespace
}  // namespace askbus::cli::web_test
