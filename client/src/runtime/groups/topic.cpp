#include "runtime/groups/topic.hpp"

#include "runtime/groups/groups.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

Topic::Topic(const std::shared_ptr<Runtime>& runtime, const Request& request, std::shared_ptr<WaitingRoom> room)
    : Roster(runtime, request, std::move(room)), Recipient(runtime, concat(topics_path, request.name), 0) {}

void Topic::count_lost(const EnvId& env) {
  const std::scoped_lock lock(mutex_);
  if (const auto outlet = outlets_.find(run_of(env)); outlet != outlets_.end()) ++outlet->second.lost;
}

const EnvId& Topic::env() const { return runtime().id(); }

double Topic::deliver(const Payload& message, const Postmark& postmark) {
  std::optional<Post> post;
  try {
    room().check_hard_limit();
    post.emplace(message, postmark, runtime().options().max_message_size);
  } catch (const Error& why) {
    return runtime().dead_letters().refuse(*this, message, nullptr, why), 0;
  }
  const double overdraft = deliver_here(*post);
  if (clear()) return std::max(overdraft, deliver_elsewhere(*post));

  const std::size_t bytes = post->message.bytes.size();
  room().add(shared_from_this(), bytes, [this, post = std::move(*post)] { deliver_elsewhere(post); });
  return room().has_room() ? overdraft : fraction_of(runtime().options().inbox_limit, 1, bytes);
}

void Topic::signal(Signal /*signal*/, const std::shared_ptr<Pending>& watcher) {
  if (watcher) watcher->fail({ErrorCode::invalid_argument, "a topic is not an endpoint"});
}

Pressure Topic::pressure() const {
  if (!room().has_room()) return room().pressure();
  const std::shared_ptr<Recipient> full = obstacle();
  return full ? full->pressure() : Pressure();
}

void Topic::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  const std::shared_ptr<Recipient> full = obstacle();
  full ? full->tell_when_room(waiter) : room().tell_when_room(waiter);
}

void Topic::add(const GroupMember& member) {
  Outlet& outlet = outlets_[run_of(member.env)];
  if (outlet.listings++ > 0) return;
  ++live_outlets_;
  recipients_ = nullptr;
  outlet.recipient = runtime().bind(member.env, path(), 0);
  report_losses(outlet);
}

// Only now is it known that the env lived on, so only now are the publications that passed it by dead letters.
void Topic::report_losses(Outlet& outlet) {
  constexpr std::uint64_t most_letters = 10'000;
  const Counts then = std::exchange(outlet.lapsed_at, std::nullopt).value_or(counts_);
  const std::uint64_t passed_by = counts_.published - then.published;
  const Error why(ErrorCode::unreachable, "contact with the subscriber's env was lost when it was published");
  DeadLetters& dead_letters = runtime().dead_letters();
  for (auto left = std::min(passed_by, most_letters); left > 0; --left)
    dead_letters.publish(outlet.recipient->uri(), {}, why);
  dead_letters.count_unpublished(passed_by - std::min(passed_by, most_letters));

  Missed missed{request().name, std::exchange(outlet.lost, 0) + passed_by + counts_.refused - then.refused};
  if (missed.count == 0) return;
  try {
    outlet.recipient->deliver(payload_of(missed, message_type<Missed>), {nullptr, nullptr, nullptr});
  } catch (const Error&) {
    outlet.lost = missed.count;
  }
}

void Topic::drop(const GroupMember& member, bool lapsed) {
  Outlet& outlet = outlets_.at(run_of(member.env));
  if (--outlet.listings > 0) return;
  --live_outlets_;
  recipients_ = nullptr;
  outlet.recipient = nullptr;
  lapsed ? void(outlet.lapsed_at = counts_) : void(outlets_.erase(run_of(member.env)));
}

void Topic::forget(const GroupMember& lapsed) {
  const auto outlet = outlets_.find(run_of(lapsed.env));
  if (outlet != outlets_.end() && outlet->second.listings == 0) outlets_.erase(outlet);
}

double Topic::deliver_here(const Post& post) {
  const std::shared_ptr<const Audience> audience = runtime().groups().subscriptions().audience(request().name);
  bool crowded = false;
  for (const auto& subscriber : audience->subscribers) {
    std::unique_ptr<Mail> mail = box_message(post.payload());
    mail->bytes = static_cast<std::uint32_t>(post.message.bytes.size());
    mail->context = {.sender = post.sender, .traceparent = post.traceparent, .origin = audience->origin};
    const Subscriber::Posted posted = subscriber->post(mail, false);
    if (posted.missed) runtime().dead_letters().publish(subscriber->uri(), mail->front(), *posted.missed);
    crowded = crowded || posted.crowded;
  }
  return crowded ? fraction_of(runtime().options().inbox_limit, 1, post.message.bytes.size()) : 0;
}

double Topic::deliver_elsewhere(const Post& post) {
  std::unique_lock lock(mutex_);
  const std::optional<Error> trouble = refusal_;
  ++(trouble ? counts_.refused : counts_.published);
  const std::shared_ptr<const Recipients> outlets = recipients();
  lock.unlock();
  if (trouble) return runtime().dead_letters().refuse(*this, post.payload(), nullptr, *trouble), 0;

  double overdraft = 0;
  std::exception_ptr refused;
  for (const auto& outlet : *outlets) {
    try {
      overdraft = std::max(overdraft, post.deliver_to(*outlet));
    } catch (const Error&) {
      refused = std::current_exception();
    }
  }
  if (refused) std::rethrow_exception(refused);
  return overdraft;
}

// Under the mutex.
std::shared_ptr<const Topic::Recipients> Topic::recipients() const {
  if (recipients_) return recipients_;
  Recipients live;
  for (const auto& [run, outlet] : outlets_) {
    if (outlet.recipient) live.push_back(outlet.recipient);
  }
  return recipients_ = std::make_shared<Recipients>(std::move(live));
}

// A subscriber or an env that has no room, if there is one.
std::shared_ptr<Recipient> Topic::obstacle() const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Recipients> outlets = recipients();
  lock.unlock();
  const auto full = std::ranges::find_if(*outlets, [](const auto& outlet) { return !outlet->has_room(); });
  if (full != outlets->end()) return *full;
  return runtime().groups().subscriptions().audience(request().name)->fullest();
}

}  // namespace askbus::detail
