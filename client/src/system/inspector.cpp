#include "system/inspector.hpp"

#include <askbus/rpc_endpoint.hpp>

#include <map>

namespace askbus::detail {
namespace {

std::string in_words(const Shape& shape) {
  return concat(shape.name, shape.of.empty() ? "" : " of ", shape.of, shape.nullable ? "?" : "");
}

Inspection::Handled describe_handler(const Handler& handler) {
  const Signature& signature = handler.signature;
  Inspection::Handled handled{.type = std::string(handler.type != nullptr ? handler.type->name : "*"),
                              .sent = handler.receive != nullptr,
                              .local = handler.type != nullptr && handler.type->encode == nullptr};
  if (handler.receive_and_reply != nullptr) handled.reply = handled.local ? "any" : in_words(signature.reply);
  for (std::size_t index = 0; index < signature.field_names.size(); ++index)
    handled.fields.push_back({std::string(signature.field_names[index]), in_words(signature.field_shapes[index])});
  return handled;
}

/// Keeps the endpoints that are most worth a look, out of any number.
class Shortlist {
 public:
  explicit Shortlist(std::size_t limit) : limit_(limit) {}

  void consider(const std::shared_ptr<Cell>& cell, TimePoint now) {
    const std::vector<Inspection::Work> work = cell->activity.work(now);
    std::chrono::seconds stuck_for{};
    for (const Inspection::Work& each : work)
      stuck_for = std::max(stuck_for, std::chrono::floor<std::chrono::seconds>(each.age));
    const Rank rank{stuck_for, cell->pressure().load > 0 || !work.empty(), cell->activity.last_began(), cell->uid()};
    if (limit_ == 0 || (best_.size() == limit_ && rank < best_.begin()->first)) return;
    if (best_.size() == limit_) best_.erase(best_.begin());
    best_.emplace(rank, cell);
  }

  /// In the order of the tree.
  [[nodiscard]] std::vector<std::shared_ptr<Cell>> cells() const {
    std::vector<std::shared_ptr<Cell>> cells;
    cells.reserve(best_.size());
    for (const auto& [rank, cell] : best_) cells.push_back(cell);
    std::ranges::sort(cells, [](const auto& one, const auto& other) {
      const auto slash_first = [](unsigned char each) { return each == '/' ? 0 : each; };
      return std::ranges::lexicographical_compare(one->path(), other->path(), {}, slash_first, slash_first);
    });
    return cells;
  }

 private:
  using Rank = std::tuple<std::chrono::seconds, bool, TimePoint, std::uint64_t>;

  std::size_t limit_;
  std::map<Rank, std::shared_ptr<Cell>> best_;
};

class Inspector : public RpcEndpoint {
 public:
  using Handles = Messages<Inspect>;

  Inspector(std::shared_ptr<Cell> user, std::function<void(Inspection&)> add_more)
      : user_(std::move(user)), add_more_(std::move(add_more)) {}

  Task<Inspection> receive_and_reply(Inspect request) {
    constexpr std::uint64_t endpoints_a_turn = 4096;
    Inspection seen{.env = runtime_.id().name, .incarnation = runtime_.id().incarnation};
    Shortlist shortlist(std::min(request.limit, Inspect::largest_limit));
    std::vector<std::shared_ptr<Cell>> unseen = user_->children.all();
    while (!unseen.empty()) {
      const std::shared_ptr<Cell> cell = std::move(unseen.back());
      unseen.pop_back();
      std::ranges::move(cell->children.all(), std::back_inserter(unseen));
      seen.queued += cell->inbox.count_waiting();
      shortlist.consider(cell, runtime_.engine().rough_now());
      if (++seen.endpoint_count % endpoints_a_turn == 0) co_await delay({});  // Timers run on this thread too.
    }
    fill_in(seen, shortlist);
    seen.sessions = runtime_.counters().sessions.list(
        std::min(request.session_limit.value_or(request.limit), Inspect::largest_limit));
    add_more_(seen);
    co_return seen;
  }

 private:
  void fill_in(Inspection& seen, const Shortlist& shortlist) const {
    seen.uptime = std::chrono::duration_cast<std::chrono::microseconds>(now() - started_);
    seen.stats = runtime_.stats();
    seen.dead_letters = runtime_.dead_letters().recent();
    seen.latencies = runtime_.latencies().read(runtime_.engine().rough_now());
    std::map<const EndpointClass*, std::size_t> places;
    for (const auto& cell : shortlist.cells()) {
      const EndpointClass& its_class = ActorCell::of(*cell).life.endpoint_class();
      const auto [place, added] = places.try_emplace(&its_class, places.size());
      if (added)
        std::ranges::transform(its_class.handlers, std::back_inserter(seen.interfaces.emplace_back()),
                               describe_handler);
      const Activity& activity = cell->activity;
      seen.endpoints.push_back({.path = cell->path(),
                                .uid = cell->uid(),
                                .queued = cell->inbox.count_waiting(),
                                .unanswered = cell->inbox.unanswered(),
                                .handled = activity.handled.get(),
                                .failures = activity.failures,
                                .refusals = activity.refusals,
                                .work = activity.work(runtime_.engine().rough_now()),
                                .interface = place->second,
                                .endpoint_class = cell->latencies->name});
    }
  }

  const std::shared_ptr<Cell> user_;
  const std::function<void(Inspection&)> add_more_;
  Runtime& runtime_ = user_->runtime();
  TimePoint started_ = now();
};

}  // namespace

void start_inspector(Dispatcher& dispatcher, std::function<void(Inspection&)> add_more) {
  dispatcher.spawn_system("inspect", make_factory<Inspector>(dispatcher.user(), std::move(add_more)));
}

}  // namespace askbus::detail
