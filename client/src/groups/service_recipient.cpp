#include "groups/service_recipient.hpp"

#include "ask/backpressure.hpp"
#include "ask/streams/stream_pipe.hpp"
#include "groups/service_call.hpp"

namespace askbus::detail {

Future<Refs> ServiceRecipient::members(Service::Question question, Duration limit) {
  const auto answer = make_promise<Refs>(shared_from_this(), concat("the members of ", uri()), limit);
  question.key = key_;
  service_->report(std::move(question), answer);
  return Future<Refs>(answer);
}

std::string ServiceRecipient::uri() const {
  return Uri{.path = path(), .cluster = service_->request().cluster}.to_string();
}

double ServiceRecipient::deliver(const Payload& message, const SendContext& context) {
  std::optional<EncodedMessage> post;
  try {
    post.emplace(message, context, runtime().options().max_message_size, true);
    join_env(post->payload().streams, shared_runtime());
    service_->stash().check_hard_limit(post->body().size());
    if (const PoolQueue* const queue = context.pending ? full_queue() : nullptr;
        queue != nullptr && queue->pressure().hard_load >= 1 && !passes_hard_limit(post->body().size()))
      throw Error(ErrorCode::overloaded, "too many asks are waiting for a member of the work pool (hard_limit)");
  } catch (const Error& why) {
    runtime().dead_letters().refuse(*this, message, context.pending.get(), why);
    return 0;
  }
  if (service_->entity_router() != nullptr && service_->stash().empty())
    return post_to_entity(std::move(*post), context.pending, context.pending ? nullptr : service_->join_epoch());
  return ServiceCall::start(shared_from_this(), std::move(*post), context.pending);
}

bool ServiceRecipient::has_room() const {
  if (const EntityRouter* const entities = router()) return entities->has_room(hash_);
  if (full_queue() != nullptr) return false;
  return waits_for_list() ? service_->stash().has_room() : service_->has_room(key_);
}

// That of the least full member, which moves whenever any member does.
Pressure ServiceRecipient::pressure() const {
  if (const EntityRouter* const entities = router()) return entities->pressure(hash_);
  if (const PoolQueue* const queue = full_queue()) return queue->pressure();
  if (waits_for_list()) return service_->stash().pressure();
  const auto members = service_->candidates(key_);
  std::optional<Pressure> least;
  std::uint64_t progress = 0;
  for (const auto& member : members) {
    const Pressure each = member->recipient->pressure();
    progress += each.progress;
    if (!least || each.load < least->load) least = each;
  }
  Pressure pressure = least.value_or(Pressure());
  pressure.progress = progress;
  return pressure;
}

void ServiceRecipient::tell_when_room(const std::shared_ptr<Pending>& waiter) {
  if (EntityRouter* const entities = router()) return entities->tell_when_room(hash_, waiter);
  if (PoolQueue* const queue = full_queue()) return queue->tell_when_room(waiter);
  if (waits_for_list()) return service_->stash().tell_when_room(waiter);
  const auto members = service_->candidates(key_);
  if (members.empty()) return waiter->reply({});
  for (const auto& member : members) member->recipient->tell_when_room(waiter);
}

std::string ServiceRecipient::trouble() const {
  if (const EntityRouter* const entities = router()) return entities->trouble(hash_);
  if (!service_->known()) return "no broker has listed the service's members";
  const PoolQueue* const queue = service_->pool_queue();
  return queue != nullptr && !queue->empty() ? "asks are waiting for a member to have a place (max_in_flight)" : "";
}

}  // namespace askbus::detail
