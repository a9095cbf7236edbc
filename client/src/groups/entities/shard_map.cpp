#include "groups/entities/shard_map.hpp"

#include <askbus/detail/target.hpp>

#include "ask/runtime.hpp"

namespace askbus::detail {
namespace {

/// Past interceptors, and also in a shutdown, which may have messages left to post.
template <class M>
void post_to(Recipient& host, M message, const std::shared_ptr<Pending>& question) {
  host.deliver(payload_of(message, message_type<M>), {.pending = question, .headers = nullptr});
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
ShardMap::~ShardMap() {
  for (const auto& [recipient, host] : hosts_) {
    if (host.question) host.question->cancel("nobody follows the service any more");
  }
}

void ShardMap::follow(const std::vector<std::shared_ptr<Recipient>>& hosts) {
  std::vector<std::shared_ptr<Pending>> needless;
  std::vector<std::shared_ptr<Recipient>> added;
  std::unique_lock lock(mutex_);
  std::erase_if(hosts_, [&](const auto& each) {
    const bool has_gone = std::ranges::find(hosts, each.first) == hosts.end();
    if (has_gone && each.second.question) needless.push_back(each.second.question);
    return has_gone;
  });
  std::ranges::copy_if(hosts, std::back_inserter(added),
                       [&](const auto& each) { return hosts_.try_emplace(each).second; });
  merge();
  lock.unlock();
  for (const auto& question : needless) question->cancel("it is no host any more");
  for (const auto& host : added) ask(host);
  on_change_();
}

ShardMap::Owner ShardMap::owner_of(std::uint64_t key_hash) const {
  const std::scoped_lock lock(mutex_);
  return owners_.empty() ? Owner() : owners_[entities::shard_of(key_hash, owners_.size())];
}

std::optional<Error> ShardMap::trouble() const {
  std::optional<Error> worst;
  const std::scoped_lock lock(mutex_);
  if (hosts_.empty()) return Error(ErrorCode::unreachable, "the service has no host");
  for (const auto& [recipient, host] : hosts_) {
    if (!host.failure && host.shards.trouble.empty()) continue;
    const Error why = host.failure.value_or(Error(ErrorCode::unreachable, host.shards.trouble));
    worst = why.reworded(concat("host ", quote(recipient->env().name), ": ", printable(why.what())), false);
    if (why.code() == ErrorCode::denied) break;
  }
  return worst;
}

// NOLINTBEGIN(misc-no-recursion): an answer never comes within the call
void ShardMap::ask(const std::shared_ptr<Recipient>& host) {
  const auto question = make_promise<entities::Shards>(host, {}, forever);
  std::unique_lock lock(mutex_);
  const auto found = hosts_.find(host);
  if (found == hosts_.end()) return;
  found->second.question = question;
  const entities::AskShards message{found->second.shards.version};
  lock.unlock();
  question->then_at_once(make_job([weak = weak_from_this(), host, &ended = *question] {
    if (const auto self = weak.lock()) self->answered(host, ended);
  }));
  post_to(*host, message, question);
}

void ShardMap::answered(const std::shared_ptr<Recipient>& host, Outcome<entities::Shards>& question) {
  Result<entities::Shards> answer = question.result();
  std::unique_lock lock(mutex_);
  const auto found = hosts_.find(host);
  if (found == hosts_.end() || found->second.question.get() != &question) return;
  Host& known = found->second;
  const bool is_good = answer && answer.value().tokens.size() <= entities::most_shards;
  known.failure = answer ? std::nullopt : std::optional(answer.error());
  known.shards = is_good ? std::move(answer).value() : entities::Shards();
  known.pause = is_good ? Duration()
                        : std::clamp<Duration>(2 * known.pause, std::chrono::milliseconds(50), std::chrono::seconds(1));
  const TimePoint next = host->runtime().now() + known.pause;
  const std::vector<std::shared_ptr<Recipient>> superseded = merge();
  lock.unlock();
  run_at(host->runtime().engine(), next, [weak = weak_from_this(), host] {
    if (const auto self = weak.lock()) self->ask(host);
  });
  for (const auto& each : superseded) {
    try {
      post_to(*each, entities::Superseded(), nullptr);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it finds out from its store too
    }
  }
  on_change_();
}
// NOLINTEND(misc-no-recursion)

std::vector<std::shared_ptr<Recipient>> ShardMap::merge() {
  owners_.clear();
  for (const auto& [recipient, host] : hosts_) {
    const std::vector<std::uint64_t>& tokens = host.shards.tokens;
    owners_.resize(std::max(owners_.size(), tokens.size()));
    for (std::size_t shard = 0; shard < tokens.size(); ++shard) {
      if (tokens[shard] > owners_[shard].token) owners_[shard] = {recipient, tokens[shard]};
    }
  }
  std::vector<std::shared_ptr<Recipient>> superseded;
  for (auto& [recipient, host] : hosts_) {
    const auto is_current = [](std::uint64_t token, const Owner& owner) { return token == 0 || token == owner.token; };
    const std::vector<std::uint64_t>& tokens = host.shards.tokens;
    if (!std::equal(tokens.begin(), tokens.end(), owners_.begin(), is_current) &&
        std::exchange(host.superseded_at, host.shards.version) != host.shards.version)
      superseded.push_back(recipient);
  }
  return superseded;
}

}  // namespace askbus::detail
