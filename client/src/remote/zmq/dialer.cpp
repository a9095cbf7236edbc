#include "remote/zmq/dialer.hpp"

#include <algorithm>

namespace askbus::detail {
namespace {

constexpr Duration shortest_pause = std::chrono::milliseconds(5);
constexpr Duration pause_after_refusal = std::chrono::seconds(1);

/// How long an address has to itself, before the next is tried beside it.
constexpr Duration head_start = std::chrono::milliseconds(100);

Error cannot_dial(const HostPort& address, const std::exception& why) {
  return {ErrorCode::unreachable, concat("cannot dial ", address.to_string(), ": ", why.what())};
}

}  // namespace

Dialer::Dialer(net::EventLoop& loop, DialSetup setup, Handler& handler)
    : loop_(loop), setup_(std::move(setup)), handler_(handler), id_(loop.link_ids.next()) {
  setup_.longest_pause = std::max(shortest_pause, setup_.longest_pause);
  if (!loop.keyring) return;
  if (setup_.self.ticket != 0) {
    if (setup_.server_key.size() == loop.keyring->public_key.size()) keys_.push_back({setup_.server_key, {}});
    return;
  }
  if (setup_.far_role != wire::Role::env) {
    for (const std::string& key : loop.keyring->broker_keys) keys_.push_back({key, {}});
  }
  if (setup_.far_role != wire::Role::broker) {
    for (const auto& [key, permit] : loop.keyring->rules.by_key()) keys_.push_back({key, Rights(permit)});
  }
}

TimePoint Dialer::tick(TimePoint now) {
  TimePoint next = chosen_ ? chosen_->tick(now) : never;
  if (chosen_ && chosen_->broken()) {
    const Connection::Break cause = *chosen_->broken();
    chosen_ = nullptr;
    plan_lookup(cause.why, now);
    handler_.on_down(id_, cause.why, cause.on_purpose);
  }
  silence_ = is_up() ? now - chosen_->heard() : Duration();
  if (chosen_ && !is_quiet()) {
    stop_dialling();
    return is_up() ? std::min(next, chosen_->heard() + 2 * setup_.heartbeat) : next;
  }
  if (is_quiet() && std::exchange(said_silent_since_, chosen_->heard()) != chosen_->heard())
    handler_.on_silent(id_, silence_);
  next = std::min(next, look_up(now));
  next = std::min(next, race(now));
  choose(now);
  return std::min(next, chosen_ ? now + setup_.longest_pause : next_lookup_);
}

// A listener that is still getting a long frame from this side pings after a fifth of the timeout, give or take.
Duration Dialer::longest_silence() const {
  return std::max(2 * setup_.heartbeat, setup_.timeout / 5) +
         std::max<Duration>(setup_.heartbeat, std::chrono::milliseconds(500));
}

// The name may stand for other addresses by now, so it is resolved for every round.
TimePoint Dialer::look_up(TimePoint now) try {
  if (!lookup_.valid()) {
    const auto is_free = [this](const net::IpAddress& each) { return handler_.may_use(*this, each); };
    if (now < next_lookup_ && !(all_taken_ && std::ranges::any_of(addresses_, is_free))) return next_lookup_;
    all_taken_ = refused_ = false;
    if (loop_.keyring && keys_.empty()) {
      throw Error(ErrorCode::denied,
                  concat("will not dial ", setup_.address.to_string(),
                         " without its public key. Pass --server-key (in code, set `",
                         setup_.far_role == wire::Role::broker ? "keys.brokers" : "keys.permits", "`)"));
    }
    lookup_ = net::resolve_in_background(setup_.address, setup_.insecure || loop_.keyring, "dial");
    lookup_began_ = now;
    next_lookup_ = never;
  }
  if (lookup_.wait_for(Duration()) == std::future_status::timeout)
    return now + std::clamp<Duration>((now - lookup_began_) / 4, std::chrono::milliseconds(1), setup_.longest_pause);

  addresses_ = lookup_.get();
  queue_attempts(now);
  return next_lookup_;
} catch (const std::exception& why) {
  const auto* error = dynamic_cast<const Error*>(&why);
  fail(error != nullptr ? *error : cannot_dial(setup_.address, why), now, nullptr);
  return next_lookup_;
}

// It goes back to the address that it had. One that answered only to refuse comes last.
void Dialer::queue_attempts(TimePoint now) {
  std::vector<net::IpAddress> found = addresses_;
  if (const auto last = std::ranges::find(found, last_greeted_, &net::IpAddress::numeric); last != found.end())
    std::ranges::rotate(found, was_welcomed_ ? last : std::next(last));
  std::erase_if(found, [this](const net::IpAddress& each) { return !handler_.may_use(*this, each); });
  all_taken_ = found.empty();
  next_lookup_ = now + (all_taken_ ? 5 : 2) * setup_.heartbeat;
  if (all_taken_ && !chosen_) {
    handler_.on_down(
        id_,
        {ErrorCode::unreachable,
         concat(setup_.address.to_string(), setup_.loopback_too ? " is a broker that this env has another link to"
                                                                : " is on another host's loopback")},
        false);
  }
  for (net::IpAddress& address : found) {
    const auto is_it = [&](const net::IpAddress& other) { return other.numeric == address.numeric; };
    if (std::ranges::none_of(untried_, is_it) &&
        std::ranges::none_of(attempts_, is_it, [](const Attempt& each) { return each.connection->address(); }))
      untried_.push_back(std::move(address));
  }
}

TimePoint Dialer::race(TimePoint now) {
  TimePoint next = never;
  for (auto each = attempts_.begin(); each != attempts_.end();) {
    next = std::min(next, each->connection->tick(now));
    if (!each->connection->broken()) {
      ++each;
      continue;
    }
    const Attempt failed = std::move(*each);
    each = attempts_.erase(each);
    if (failed.connection->broken()->may_be_the_key && failed.keys_tried + 1 < keys_.size()) {
      connect(failed.connection->address(), failed.keys_tried + 1, now);
      next = now;
    } else {
      if (failed.connection->broken()->was_answered) answer_ = failed.connection->broken()->why;
      fail(failed.connection->broken()->why, now, &failed.connection->address());
    }
  }
  while (!untried_.empty() && (attempts_.empty() || now >= next_attempt_)) {
    const net::IpAddress address = std::move(untried_.front());
    untried_.pop_front();
    next_attempt_ = now + head_start;
    connect(address, 0, now);
  }
  return untried_.empty() ? next : std::min(next, next_attempt_);
}

void Dialer::connect(const net::IpAddress& address, std::size_t keys_tried, TimePoint now) try {
  const Connection::ServerKey* const key = keys_.empty() ? nullptr : &keys_[(first_key_ + keys_tried) % keys_.size()];
  attempts_.push_back(
      {std::make_unique<Connection>(loop_, setup_, address, key, static_cast<Owner&>(*this), now), keys_tried});
} catch (const std::exception& why) {
  fail(cannot_dial(setup_.address, why), now, &address);
}

// Only one says hello, since a second hello to the same listener would end the first one's link.
void Dialer::choose(TimePoint now) {
  const auto is_taken = [this](const Attempt& each) { return !handler_.may_use(*this, each.connection->address()); };
  if (attempts_.remove_if(is_taken) > 0 && !lookup_.valid())
    next_lookup_ = std::min(next_lookup_, now + shortest_pause);
  const auto ready = std::ranges::find(attempts_, Connection::State::ready,
                                       [](const Attempt& each) { return each.connection->state(); });
  if (ready == attempts_.end()) return;
  if (chosen_) {
    if (!is_dark()) return;
    return chosen_->break_off(ErrorCode::unreachable, concat("it was silent for ", format_duration(longest_silence()),
                                                             ", and answers on a new connection"));
  }
  first_key_ += ready->keys_tried;
  chosen_ = std::move(ready->connection);
  last_greeted_ = chosen_->address().numeric;
  was_welcomed_ = false;
  stop_dialling();
  chosen_->say_hello(now);
}

void Dialer::stop_dialling() {
  attempts_.clear();
  untried_.clear();
  lookup_ = {};
  next_lookup_ = {};
  failed_.clear();
  answer_.reset();
  all_taken_ = refused_ = false;
}

void Dialer::on_welcome(const LinkInfo& far_end) {
  pause_ = {};
  was_welcomed_ = true;
  handler_.on_up(id_, far_end);
}

// With no address, it is the lookup that has failed. A refusal says more than any other failure of its round, and an
// address that answered says more than one that is closed.
void Dialer::fail(const Error& why, TimePoint now, const net::IpAddress* at) {
  next_attempt_ = now;
  if (refused_) return;
  plan_lookup(why, now);
  if (at != nullptr) failed_.insert(at->numeric.to_string());
  const auto is_hopeless = [this](const net::IpAddress& each) {
    return failed_.contains(each.numeric.to_string()) || !handler_.may_use(*this, each);
  };
  if (at != nullptr && !refused_ && !std::ranges::all_of(addresses_, is_hopeless)) return;
  failed_.clear();
  const std::optional<Error> answer = std::exchange(answer_, std::nullopt);
  if (!chosen_) handler_.on_down(id_, refused_ ? why : answer.value_or(why), false);
}

void Dialer::plan_lookup(const Error& why, TimePoint now) {
  refused_ = why.code() != ErrorCode::unreachable;
  pause_ = std::clamp(2 * pause_, shortest_pause, setup_.longest_pause);
  if (!lookup_.valid()) next_lookup_ = now + (refused_ ? std::min(pause_after_refusal, setup_.heartbeat) : pause_);
}

}  // namespace askbus::detail
