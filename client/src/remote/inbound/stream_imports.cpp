#include "remote/inbound/stream_imports.hpp"

#include "ask/runtime.hpp"
#include "exec/prompt_send.hpp"
#include "wire/fields.hpp"

namespace askbus::detail {

class StreamImports::Source final : public StreamSource {
 public:
  Source(std::shared_ptr<StreamImports> imports, std::uint64_t id) : imports_(std::move(imports)), id_(id) {}

  void allow(std::uint64_t limit) override {
    imports_->tell(
        {.kind = wire::Kind::credit, .id = id_, .body = wire::encode_body(wire::StreamOffset{limit}).view()});
  }

  void drop() override {
    if (imports_->take(id_)) imports_->tell({.kind = wire::Kind::drop, .id = id_});
  }

 private:
  const std::shared_ptr<StreamImports> imports_;
  const std::uint64_t id_;
};

// A writer counts a stream until it has posted its end, and ends can be overtaken, so it has some leeway.
Streams StreamImports::open(const wire::Envelope& message) {
  Streams streams;
  for (std::uint64_t id = message.streams.first; streams.size() < message.streams.count; ++id) {
    const auto pipe = std::make_shared<StreamPipe>(peer_->runtime().shared_from_this(), wire::first_credit);
    {
      const std::scoped_lock lock(mutex_);
      if (pipes_.size() >= 2 * wire::most_streams)
        throw Error(ErrorCode::overloaded, concat("it has more than ", wire::most_streams, " streams open"));
      if (!pipes_.emplace(id, pipe).second) throw Error(ErrorCode::bad_message, "it uses a stream's id twice");
    }
    pipe->set_source(std::make_shared<Source>(shared_from_this(), id), message.kind != wire::Kind::reply);
    streams.push_back(std::make_shared<StreamHandle>(pipe));
  }
  return streams;
}

void StreamImports::take_item(const wire::Envelope& item, std::string_view encoded) {
  const std::size_t limit = peer_->runtime().options().max_message_size;
  if (item.id != run_.id || item.body.size() > limit) flush();
  if (item.body.size() > limit) [[unlikely]] {
    const std::shared_ptr<StreamPipe> pipe = take(item.id);
    if (!pipe) return;
    tell({.kind = wire::Kind::drop, .id = item.id});
    return pipe->fail(
        {ErrorCode::too_large, concat("an item of ", format_size(item.body.size()), " is over the limit of ",
                                      format_size(limit), " (max_message_size)")});
  }
  // Its credit bounds the memory that a stream takes, so an envelope must hold nothing that costs none.
  const std::size_t cost = wire::cost_of(item);
  if (encoded.size() > cost + 16) throw Error(ErrorCode::bad_message, "an item has a route or headers");
  run_.id = item.id;
  run_.envelopes = {run_.count++ == 0 ? encoded.data() : run_.envelopes.data(), encoded.data() + encoded.size()};
  run_.cost += run_.last_cost = cost;
}

void StreamImports::take_notice(const wire::Envelope& notice, std::size_t largest_window) {
  const std::shared_ptr<StreamPipe> pipe = find(notice.id);
  if (!pipe) return;
  if (notice.kind == wire::Kind::blocked) return pipe->note_blocked(largest_window);
  std::optional<Error> failure;
  if (notice.type == wire::failed_end) {
    failure = wire::decode_failure(notice.body);
  } else if (wire::decode_body<wire::StreamOffset>(notice.body).bytes != pipe->written() && !pipe->withdrawn()) {
    throw Error(ErrorCode::bad_message, "a stream ends elsewhere than its items do");
  }
  take(notice.id);
  failure ? pipe->fail(*failure) : pipe->reply({});
}

void StreamImports::end_all(const Error& why) {
  std::unique_lock lock(mutex_);
  const auto pipes = std::exchange(pipes_, {});
  lock.unlock();
  for (const auto& [id, pipe] : pipes) pipe->fail(why);
}

void StreamImports::pass_run_on() {
  const Run run = std::exchange(run_, {});
  const std::shared_ptr<StreamPipe> pipe = find(run.id);
  if (pipe && !pipe->write_encoded(run.envelopes, run.count, run.cost, run.last_cost))
    throw Error(ErrorCode::bad_message, "a stream's items are beyond its credit");
}

std::shared_ptr<StreamPipe> StreamImports::find(std::uint64_t id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = pipes_.find(id);
  return found != pipes_.end() ? found->second : nullptr;
}

std::shared_ptr<StreamPipe> StreamImports::take(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  auto found = pipes_.extract(id);
  return found ? std::move(found.mapped()) : nullptr;
}

void StreamImports::tell(wire::Envelope envelope) const {
  const PromptSend prompt(peer_->runtime().engine().idle_hook());
  peer_->post_for_stream(session_, envelope);
}

}  // namespace askbus::detail
