#include "runtime/groups/topic.hpp"

#include "runtime/groups/groups.hpp"
#include "runtime/runtime.hpp"

namespace askbus::detail {

Topic::Topic(const std::shared_ptr<Runtime>& runtime, const Request& request, std::shared_ptr<WaitingRoom> room)
    : Follower(runtime, request, std::move(room)),
      Recipient(runtime, concat(topics_path, request.name), 0),
      publisher_(runtime->groups().publisher()) {}

const EnvId& Topic::env() const { return runtime().id(); }

double Topic::deliver(const Payload& message, const Postmark& postmark) {
  std::optional<Post> post;
  try {
    post.emplace(message, postmark, runtime().options().max_message_size);
    room().check_hard_limit(post->body().size());
  } catch (const Error& why) {
    return runtime().dead_letters().refuse(*this, message, nullptr, why), 0;
  }
  const std::size_t bytes = post->body().size();
  bool crowded = deliver_here(*post);
  if (known() && room().empty()) {
    crowded = deliver_elsewhere(std::move(*post)) || crowded;
  } else {
    const TimePoint deadline = after(runtime().now(), runtime().options().connect_timeout);
    ++waiting_;
    room().add({.bytes = bytes,
                .deadline = deadline,
                .is_ready = [this, deadline] { return known() || is_overdue(deadline); },
                .release =
                    [this, self = shared_from_this(), kept = std::move(*post)]() mutable {
                      --waiting_;
                      deliver_elsewhere(std::move(kept));
                    }});
    crowded = crowded || !room().has_room();
  }
  return crowded ? fraction_of(runtime().options().inbox_limit, 1, bytes) : 0;
}

void Topic::signal(Signal /*signal*/, const std::shared_ptr<Pending>& watcher) {
  if (watcher) watcher->fail({ErrorCode::invalid_argument, "a topic is not an endpoint"});
}

Pressure Topic::pressure() const { return room().has_room() ? obstacle().value_or(Pressure()) : room().pressure(); }

void Topic::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  if (publisher_.tell_when_room(feed_, waiter)) return;
  const auto full = runtime().groups().subscriptions().audience(request().name)->fullest();
  full ? full->tell_when_room(waiter) : room().tell_when_room(waiter);
}

bool Topic::deliver_here(const Post& post) {
  const std::shared_ptr<const Audience> audience = runtime().groups().subscriptions().audience(request().name);
  bool crowded = false;
  for (const auto& subscriber : audience->subscribers) {
    std::unique_ptr<Mail> mail = box_message(post.payload());
    mail->context = {.sender = post.sender, .traceparent = post.traceparent, .origin = audience->origin};
    const Subscriber::Posted posted = subscriber->post(mail, false);
    if (posted.missed) runtime().dead_letters().publish(subscriber->uri(), mail->front(), *posted.missed);
    crowded = crowded || posted.crowded;
  }
  return crowded;
}

bool Topic::deliver_elsewhere(Post post) {
  if (const std::optional<Error> why = known() && !refused_ ? std::nullopt : failure()) {
    publisher_.note_lost(feed_);
    runtime().dead_letters().refuse(*this, post.payload(), nullptr, *why);
    return false;
  }
  return !runtime().options().brokers.empty() && publisher_.publish(feed_, std::move(post));
}

// That of an env or a subscriber that has no room, if there is one.
std::optional<Pressure> Topic::obstacle() const {
  if (const std::optional<Pressure> elsewhere = publisher_.obstacle(feed_)) return elsewhere;
  const auto full = runtime().groups().subscriptions().audience(request().name)->fullest();
  return full ? std::optional(full->pressure()) : std::nullopt;
}

}  // namespace askbus::detail
