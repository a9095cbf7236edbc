#include "remote/return_path.hpp"

#include "remote/remote_recipient.hpp"
#include "runtime/runtime.hpp"

namespace askbus::remote {

/// An ask from another env. Whoever answers it encodes the answer.
class IncomingAsk final : public detail::Asker {
 public:
  IncomingAsk(std::shared_ptr<ReturnPath> path, const wire::Envelope& envelope, TimePoint deadline)
      : path_(std::move(path)), id_(envelope.id), watches_(envelope.kind == wire::Kind::watch) {
    deadline_ = deadline;
    ++path_->open_count_;
  }

  ~IncomingAsk() override {
    --path_->open_count_;
    const std::scoped_lock lock(path_->mutex_);
    path_->open_.erase(id_);
  }
  IncomingAsk(const IncomingAsk&) = delete;
  IncomingAsk& operator=(const IncomingAsk&) = delete;

  bool begin(detail::Runtime& runtime) override { return begun_ = !withdrawn() && runtime.now() < deadline_; }

  void reply(const detail::Payload& value) override {
    if (answered_.exchange(true)) return;
    try {
      if (value.name.size() > max_name_length) throw Error(ErrorCode::bad_message, "its type name is too long");
      const Body body(value, path_->peer_->runtime().options().max_message_size);
      if (answer({.kind = wire::Kind::reply, .type = value.name, .body = body.view()}, false)) return;
      throw Error(ErrorCode::overloaded, "too much is waiting to go to the caller's env (hard_limit)");
    } catch (const Error& why) {
      send_error(why.reworded(concat("its reply could not be sent: ", why.what()), true));
    }
  }

  void fail(const Error& cause) override {
    if (!answered_.exchange(true) && !withdrawn()) send_error(as_told(cause, begun_));
  }

  void caller_has_gone(bool cancelled) {
    std::unique_lock lock(mutex_);
    Asks dependents = withdraw(cancelled);
    lock.unlock();
    Pending::cancel_all(std::move(dependents), "the ask being handled was cancelled");
  }

 private:
  void send_error(const Error& error) {
    answer({.kind = wire::Kind::error, .body = wire::encode_failure(error).view()}, true);
  }

  bool answer(wire::Envelope envelope, bool past_hard_limit) {
    envelope.id = id_;
    const std::shared_ptr<Peer>& peer = path_->peer_;
    if (!watches_) return peer->answer(path_->session_, envelope, past_hard_limit);
    return peer->line().answer(peer, path_->session_, envelope), true;  // Behind the target's last messages.
  }

  const std::shared_ptr<ReturnPath> path_;
  const std::uint64_t id_;
  const bool watches_;
  std::atomic<bool> begun_ = false;
  std::atomic<bool> answered_ = false;
};

/// Envelopes from one sender to one endpoint, as they came. A worker reads them in place, so the poll loop allocates
/// once for the run, and not for each message.
class Bundle final : public detail::ForeignMail {
 public:
  Bundle(std::shared_ptr<ReturnPath> path, SharedBytes run, std::uint32_t messages)
      : path_(std::move(path)), run_(std::move(run)), reader_(run_.view()) {
    count = messages;
    bytes = static_cast<std::uint32_t>(run_.view().size());
    reader_.next();
  }

  detail::Payload front() override { return {.name = reader_->type, .body = reader_->body}; }

  void pop() override {
    --count;
    bytes = static_cast<std::uint32_t>(reader_.rest().size());
    reader_.next();
  }

  void bounce(std::string_view target, std::string_view type, std::size_t run, const Error& why) override {
    path_->peer_->answer(path_->session_, dead_letter_notice(target, type, run, wire::encode_failure(why)), true);
  }

 private:
  const std::shared_ptr<ReturnPath> path_;
  const SharedBytes run_;
  wire::EnvelopeReader reader_;
};

std::shared_ptr<detail::Asker> ReturnPath::open_ask(const wire::Envelope& envelope, TimePoint now) {
  const TimePoint deadline =
      envelope.time_left_ms == 0 ? never : after(now, wire::from_milliseconds(envelope.time_left_ms));
  auto ask = std::make_shared<IncomingAsk>(shared_from_this(), envelope, deadline);
  const std::scoped_lock lock(mutex_);
  open_[envelope.id] = ask;
  return ask;
}

std::unique_ptr<detail::Mail> ReturnPath::make_mail(SharedBytes run, std::uint32_t count) {
  return std::make_unique<Bundle>(shared_from_this(), std::move(run), count);
}

std::optional<Error> ReturnPath::overload() const {
  static const std::size_t usual = EnvOptions().hard_limit.messages;  // The caller keeps to its own, likely this one.
  const std::size_t limit = std::max(usual, peer_->runtime().options().hard_limit.messages);
  if (open_count_ <= limit) return std::nullopt;
  return Error(ErrorCode::overloaded, concat("one env may have at most ", limit, " unanswered asks and watches in env ",
                                             quote(peer_->runtime().id().name), " (hard_limit)"));
}

void ReturnPath::withdraw(std::uint64_t id, bool cancelled) {
  std::unique_lock lock(mutex_);
  const auto found = open_.find(id);
  const std::shared_ptr<IncomingAsk> ask = found == open_.end() ? nullptr : found->second.lock();
  lock.unlock();
  if (ask) ask->caller_has_gone(cancelled);
}

void ReturnPath::withdraw_all() {
  std::unique_lock lock(mutex_);
  const auto open = std::exchange(open_, {});
  lock.unlock();
  for (const auto& [id, weak] : open) {
    if (const auto ask = weak.lock()) ask->caller_has_gone(true);
  }
}

wire::Envelope dead_letter_notice(std::string_view target, std::string_view type, std::size_t run,
                                  const wire::Buffer& failure) {
  return {
      .kind = wire::Kind::dead_letter, .route = {.target = target}, .id = run, .type = type, .body = failure.view()};
}

}  // namespace askbus::remote
