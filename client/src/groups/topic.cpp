#include "groups/topic.hpp"

namespace askbus::detail {

namespace {

struct LocalPublication final : MailSource {
  explicit LocalPublication(const EncodedMessage& message) : message(message) {}

  std::unique_ptr<Mail> make_mail() override {
    is_wanted = true;
    std::unique_ptr<Mail> mail = box_message(message.payload());
    mail->context = {.sender = message.sender, .headers = message.headers};
    return mail;
  }
  void bounce(Mail& /*mail*/, std::string_view /*path*/, const Error& /*why*/) override {}  // The dead letter is here.
  void crowded(const std::shared_ptr<Recipient>& /*target*/) override { is_crowded = true; }

  const EncodedMessage& message;
  bool is_wanted = false;
  bool is_crowded = false;
};

}  // namespace

Topic::Topic(std::shared_ptr<Registrar> registrar, const Request& request, std::shared_ptr<GroupStash> stash,
             std::shared_ptr<Publisher> publisher, std::shared_ptr<TopicMount> mount)
    : GroupView(std::move(registrar), request, std::move(stash)),
      Recipient(registrar_->runtime, concat(topics_path, request.name), 0),
      publisher_(std::move(publisher)),
      mount_(std::move(mount)) {
  failures_ = &refused_count_;
}

double Topic::deliver(const Payload& message, const SendContext& context) {
  const bool retains = context.headers && context.headers->retained.version != 0;
  std::optional<EncodedMessage> post;
  try {
    post.emplace(message, context, runtime().options().max_message_size, false);
    stash().check_hard_limit(post->body().size());
    if (retains) mount_->retained->check_room(request().name, context.sender != nullptr ? context.sender->uid() : 0);
  } catch (const Error& why) {
    runtime().dead_letters().refuse(*this, message, nullptr, why);
    return 0;
  }
  published_.fetch_add(1, std::memory_order_relaxed);
  const std::size_t bytes = post->body().size();
  bool crowded = deliver_here(*post, retains);
  if (known() && stash().empty()) {
    crowded = deliver_elsewhere(std::move(*post)) || crowded;
  } else {
    const TimePoint deadline = after(runtime().now(), runtime().options().connect_timeout);
    ++waiting_;
    stash().add({.bytes = bytes,
                 .deadline = deadline,
                 .is_ready = [this, deadline] { return known() || is_overdue(deadline); },
                 .release =
                     [this, self = shared_from_this(), kept = std::move(*post)]() mutable {
                       --waiting_;
                       deliver_elsewhere(std::move(kept));
                     }});
    crowded = crowded || !stash().has_room();
  }
  return crowded ? fraction_of(runtime().options().inbox_limit, 1, bytes) : 0;
}

Pressure Topic::pressure() const { return stash().has_room() ? obstacle().value_or(Pressure()) : stash().pressure(); }

void Topic::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  if (publisher_->tell_when_room(topic_state_, waiter)) return;
  const auto full = mount_->subscriptions.subscribers_to(request().name)->fullest();
  full ? full->tell_when_room(waiter) : stash().tell_when_room(waiter);
}

bool Topic::deliver_here(const EncodedMessage& post, bool retains) {
  const std::uint64_t generation = mount_->subscriptions.generation();
  if (!retains && nobody_here_in_ == generation) return false;
  LocalPublication here(post);
  here.route.target = path();
  here.is_retained = retains;
  mount_->deliver(here);
  if (!here.is_wanted) nobody_here_in_ = generation;
  return here.is_crowded;
}

bool Topic::deliver_elsewhere(EncodedMessage post) {
  if (const std::optional<Error> why = known() && !refused_ ? std::nullopt : failure()) {
    publisher_->note_lost(topic_state_);
    runtime().dead_letters().refuse(*this, post.payload(), nullptr, *why);
    return false;
  }
  return !runtime().options().brokers.empty() && publisher_->publish(topic_state_, std::move(post));
}

// That of an env or a subscriber that has no room, if there is one.
std::optional<Pressure> Topic::obstacle() const {
  if (const std::optional<Pressure> elsewhere = publisher_->obstacle(topic_state_)) return elsewhere;
  if (nobody_here_in_ == mount_->subscriptions.generation()) return std::nullopt;
  const auto full = mount_->subscriptions.subscribers_to(request().name)->fullest();
  return full ? std::optional(full->pressure()) : std::nullopt;
}

}  // namespace askbus::detail
