#include "web/waterfall.hpp"

#include <map>
#include <ranges>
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

/// The messages that endpoints have been given.
class AtWork {
 public:
  void begin(const Event& event, std::uint64_t number) {
    last_in_env_[event.to.env] = number;
    Endpoint& endpoint = by_handler_[handler_of(event.to)];
    if (event.kind != "ask") return void(endpoint.last_send = number);
    endpoint.open.insert(number);
    asks_[key_of(event)] = number;
  }

  /// Returns the number of its ask, or 0.
  std::uint64_t end(const Event& event, const Log& log) {
    const auto ask = asks_.extract(key_of(event));
    if (!ask) return 0;
    Endpoint& endpoint = by_handler_[handler_of(log.at(ask.mapped()).to)];
    endpoint.open.erase(ask.mapped());
    endpoint.ended_us = event.time_us;
    return endpoint.last_ended = ask.mapped();
  }

  /// The oldest open ask of its sender, or of the nearest ancestor that has any. Without a trace, nothing says when the
  /// work on a send is over, so none is taken for a cause. Gives 0 if there is none.
  [[nodiscard]] std::uint64_t cause_of(const Event& event, bool is_traced) const {
    for (std::string name = concat(event.from.env, event.from.path);; name.resize(name.rfind('/'))) {
      if (const auto found = by_handler_.find(name); found != by_handler_.end()) {
        const Endpoint& endpoint = found->second;
        if (!endpoint.open.empty()) return *endpoint.open.begin();
        if (is_traced) return std::max(endpoint.last_send, endpoint.last_ended);
        if (event.kind == "send" && event.time_us <= endpoint.ended_us + straggle_us && endpoint.last_ended != 0)
          return endpoint.last_ended;
      }
      if (name.find('/') == std::string::npos) break;
    }
    const auto last = last_in_env_.find(event.from.env);
    return is_traced && last != last_in_env_.end() ? last->second : 0;
  }

 private:
  struct Endpoint {
    std::set<std::uint64_t> open;
    std::uint64_t last_send = 0;
    std::uint64_t last_ended = 0;
    std::uint64_t ended_us = 0;
  };

  std::map<std::string, Endpoint> by_handler_;
  std::map<std::string_view, std::uint64_t> last_in_env_;
  std::map<AskKey, std::uint64_t> asks_;
};

struct Branch {
  std::uint64_t answer = 0;
  std::vector<std::uint64_t> children = {};
};
using Tree = std::map<std::uint64_t, Branch>;

// Without a trace it keeps between two gaps, since an ask whose answer was missed would look open for ever.
Tree grow(const Log& log, std::uint64_t root) {
  const std::string_view trace = log.at(root).trace();
  const auto gap = log.gaps.upper_bound(root);
  const std::uint64_t first =
      std::max(root - std::min(lead_in, root - log.first), gap != log.gaps.begin() ? *std::prev(gap) : 0);
  const std::uint64_t end = trace.empty() && gap != log.gaps.end() ? *gap : log.end();
  Tree tree{{root, {}}};
  AtWork at_work;
  std::size_t open_asks = log.at(root).kind == "ask" ? 1 : 0;
  std::uint64_t ended_us = 0;
  for (std::uint64_t number = first; number < end; ++number) {
    const Event& event = log.at(number);
    if (trace.empty() && open_asks == 0 && (ended_us == 0 || event.time_us > ended_us + straggle_us)) break;
    if (!trace.empty() && event.trace() != trace) continue;
    if (const auto ended = tree.find(ends_an_ask(event) ? at_work.end(event, log) : 0); ended != tree.end()) {
      ended->second.answer = number;
      ended_us = event.time_us;
      --open_asks;
    }
    if (!is_posted(event)) continue;
    if (const auto parent = tree.find(at_work.cause_of(event, !trace.empty()));
        parent != tree.end() && tree.size() < most_spans) {
      parent->second.children.push_back(number);
      tree[number] = {};
      if (event.kind == "ask") ++open_asks;
    }
    at_work.begin(event, number);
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
    for (const std::uint64_t child : std::views::reverse(branch.children)) due.emplace_back(child, depth + 1);
  }
  return waterfall;
}

}  // namespace askbus::cli
