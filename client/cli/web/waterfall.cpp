#include "web/waterfall.hpp"

#include <map>
#include <set>

namespace askbus::cli {
namespace {

using Log = MessageLog::Contents;
using AskKey = std::tuple<std::string_view, std::string_view, std::uint64_t>;

constexpr std::size_t most_spans = 200;
/// So far before a message, other asks are looked for that its endpoint had first.
constexpr std::uint64_t lead_in = 20'000;

/// What a handler sends can pass the tap so much later than its answer.
constexpr std::uint64_t straggle_us = 1000;

bool is_posted(const Event& event) { return event.kind == "ask" || event.kind == "send"; }
bool is_answer(const Event& event) { return event.kind == "reply" || event.kind == "error"; }
bool ends_an_ask(const Event& event) { return is_answer(event) || event.kind == "cancel"; }

/// That of the ask which it is, or which it ends.
AskKey key_of(const Event& event) {
  return is_answer(event) ? AskKey(event.to.env, event.from.env, event.id)
                          : AskKey(event.from.env, event.to.env, event.id);
}

std::uint64_t ask_of(const Log& log, std::uint64_t number) {
  if (!ends_an_ask(log.at(number))) return number;
  for (std::uint64_t earlier = number; earlier-- > log.first;) {
    if (log.at(earlier).kind == "ask" && key_of(log.at(earlier)) == key_of(log.at(number))) return earlier;
  }
  return number;
}

/// The endpoint that will handle it, as far as its path says. It does not for a work pool or a topic.
std::string handler_of(const Event::Party& target) {
  constexpr std::string_view entities = "/entities";
  if (target.path.starts_with(entities)) return concat(target.env, "/user", target.path.substr(entities.size()));
  return concat(target.env, target.path.starts_with("/user") ? target.path : "");
}

/// The messages that endpoints are at work on.
class AtWork {
 public:
  void begin(const Event& event, std::uint64_t number) {
    by_handler_[handler_of(event.to)].insert(number);
    by_env_[event.to.env].insert(number);
    if (event.kind == "ask") asks_[key_of(event)] = number;
  }

  /// Returns the number of its ask, or 0.
  std::uint64_t end(const Event& event, const Log& log) {
    const auto ask = asks_.extract(key_of(event));
    if (!ask) return 0;
    const Event::Party& target = log.at(ask.mapped()).to;
    by_handler_[handler_of(target)].erase(ask.mapped());
    by_env_[target.env].erase(ask.mapped());
    last_ended_[handler_of(target)] = {ask.mapped(), event.time_us};
    return ask.mapped();
  }

  /// The oldest at that endpoint, or at its nearest ancestor that has any. Otherwise 0.
  [[nodiscard]] std::uint64_t cause_at(const Event::Party& sender) const {
    for (std::string name = concat(sender.env, sender.path);; name.resize(name.rfind('/'))) {
      const auto found = by_handler_.find(name);
      if (found != by_handler_.end() && !found->second.empty()) return *found->second.begin();
      if (name.find('/') == std::string::npos) return 0;
    }
  }

  /// The ask that its sender has just answered, or 0.
  [[nodiscard]] std::uint64_t cause_of_straggler(const Event& event) const {
    const auto found = last_ended_.find(concat(event.from.env, event.from.path));
    return found != last_ended_.end() && event.time_us <= found->second.second + straggle_us ? found->second.first : 0;
  }

  [[nodiscard]] std::uint64_t latest_in(std::string_view env) const {
    const auto found = by_env_.find(env);
    return found != by_env_.end() && !found->second.empty() ? *found->second.rbegin() : 0;
  }

 private:
  std::map<std::string, std::set<std::uint64_t>> by_handler_;
  std::map<std::string_view, std::set<std::uint64_t>> by_env_;
  std::map<AskKey, std::uint64_t> asks_;
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> last_ended_;  // By handler: its number, and when.
};

struct Branch {
  std::uint64_t answer = 0;
  std::vector<std::uint64_t> children = {};
};
using Tree = std::map<std::uint64_t, Branch>;

// Without a trace, nothing says when the work on a send is over, so none is taken for a cause.
Tree grow(const Log& log, std::uint64_t root) {
  const std::string_view trace = log.at(root).trace();
  Tree tree{{root, {}}};
  AtWork at_work;
  std::size_t open_asks = log.at(root).kind == "ask" ? 1 : 0;
  std::uint64_t ended_us = 0;
  for (std::uint64_t number = root - std::min(lead_in, root - log.first); number < log.end(); ++number) {
    const Event& event = log.at(number);
    if (trace.empty() && open_asks == 0 && (ended_us == 0 || event.time_us > ended_us + straggle_us)) break;
    if (!trace.empty() && event.trace() != trace) continue;
    if (const auto ended = tree.find(ends_an_ask(event) ? at_work.end(event, log) : 0); ended != tree.end()) {
      ended->second.answer = number;
      ended_us = event.time_us;
      --open_asks;
    }
    if (!is_posted(event)) continue;
    std::uint64_t cause = at_work.cause_at(event.from);
    if (cause == 0 && (event.kind == "send" || !trace.empty())) cause = at_work.cause_of_straggler(event);
    if (cause == 0 && !trace.empty()) cause = at_work.latest_in(event.from.env);
    if (const auto parent = tree.find(cause); parent != tree.end() && tree.size() < most_spans) {
      parent->second.children.push_back(number);
      tree[number] = {};
      if (event.kind == "ask") ++open_asks;
    }
    if (event.kind == "ask" || !trace.empty()) at_work.begin(event, number);
  }
  return tree;
}

}  // namespace

Waterfall waterfall_of(const Log& log, std::uint64_t number) {
  if (number < log.first || number >= log.end()) return {};
  const std::uint64_t root = ask_of(log, number);
  const Tree tree = is_posted(log.at(root)) ? grow(log, root) : Tree{{root, {}}};
  Waterfall waterfall{.is_inferred = log.at(root).traceparent.empty(), .is_cut = tree.size() >= most_spans};
  for (std::vector<std::pair<std::uint64_t, std::size_t>> due{{root, 0}}; !due.empty();) {
    const auto [next, depth] = due.back();
    due.pop_back();
    const Branch& branch = tree.at(next);
    waterfall.spans.push_back({row_of(log, next, true), std::nullopt, depth});
    if (branch.answer != 0) waterfall.spans.back().answer = row_of(log, branch.answer, true);
    for (auto child = branch.children.rbegin(); child != branch.children.rend(); ++child)
      due.emplace_back(*child, depth + 1);
  }
  return waterfall;
}

}  // namespace askbus::cli
