#include "web/survey.hpp"

#include "console.hpp"

namespace askbus::cli {

Survey::Survey(RpcEnv& self, Board& board) : self_(self), board_(board) { take(self.list().get()); }

void Survey::go_round(const std::string& in_detail) {
  constexpr std::size_t few_endpoints = 20;
  const TimePoint until = std::chrono::steady_clock::now() + std::chrono::milliseconds(700);
  const auto comes = [until](const auto& answer) { return answer.wait_for(until - std::chrono::steady_clock::now()); };
  if (!census_) census_ = self_.list();
  for (const std::string& name : envs_) {
    if (!answers_.contains(name))
      answers_.emplace(
          name, ask_to_inspect(
                    self_, {.env = name},
                    name == in_detail ? Inspect() : Inspect{.limit = few_endpoints, .session_limit = Inspect().limit}));
  }

  for (auto each = answers_.begin(); each != answers_.end();) {
    const bool has_come = comes(each->second);
    const auto time = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
    if (has_come) board_.add(sighting_of(each->first, each->second, self_), static_cast<std::uint64_t>(time));
    each = has_come ? answers_.erase(each) : std::next(each);
  }
  if (comes(*census_)) {
    const Result<Census> census = census_->result();
    census_.reset();
    census ? take(census.value()) : void(trouble_ = "No broker answers: " + describe(census.error()));
  }
  board_.end_round(envs_, members_, trouble_);
}

void Survey::take(const Census& census) {
  envs_ = census.envs;
  envs_.erase(self_.name());
  members_ = {.topics = census.topics};
  for (const auto& [name, members] : census.services) {
    for (const RpcEndpointRef& each : members) members_.services[name].insert(each.env_id().name);
  }
  trouble_.clear();
}

}  // namespace askbus::cli
