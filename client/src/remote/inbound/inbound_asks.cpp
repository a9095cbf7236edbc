#include "remote/inbound/inbound_asks.hpp"

#include "ask/mail.hpp"
#include "ask/runtime.hpp"
#include "exec/prompt_send.hpp"
#include "remote/outbound/resolve_queue.hpp"

namespace askbus::detail {

/// An ask from another env. Whoever answers it encodes the answer.
class InboundAsk final : public ReplyChannel {
 public:
  InboundAsk(std::shared_ptr<InboundAsks> asks, const wire::Envelope& envelope, TimePoint deadline, FlowId flow)
      : asks_(std::move(asks)),
        id_(envelope.id),
        flow_(flow),
        watches_(envelope.kind == wire::Kind::watch),
        importance_(watches_ && envelope.route.target.starts_with("/system/") ? Importance::none : Importance::mail) {
    deadline_ = deadline;
    const std::scoped_lock lock(asks_->mutex_);
    asks_->open_[id_] = this;
    ++asks_->open_count_;
  }

  ~InboundAsk() override {
    const std::scoped_lock lock(asks_->mutex_);
    asks_->open_count_ -= 1;
    asks_->open_.erase(id_);
  }
  InboundAsk(const InboundAsk&) = delete;
  InboundAsk& operator=(const InboundAsk&) = delete;

  bool begin() override {
    begun_.set(!withdrawn());
    return begun_.get();
  }

  void reply(const Payload& value) override {
    if (answered_.exchange(true)) return;
    try {
      if (value.name.size() > max_name_length) throw Error(ErrorCode::bad_message, "its type name is too long");
      const EncodedBody body(value, asks_->peer_->runtime().options().max_message_size);
      const PromptSend prompt(watches_ ? nullptr : asks_->peer_->runtime().engine().idle_hook());
      wire::Envelope envelope{
          .kind = wire::Kind::reply, .id = id_, .type = value.name, .body = body.view(), .flow = flow_};
      if (body.streams() != nullptr)
        return asks_->peer_->reply_with_streams(asks_->session_, envelope, *body.streams());
      if (!answer(envelope, false)) throw outbox_is_full();
    } catch (const Error& why) {
      send_error(why.reworded(concat("its reply could not be sent: ", why.what()), true));
    }
  }

  void fail(const Error& cause) override {
    if (!answered_.exchange(true) && !withdrawn()) send_error(as_told(cause, begun_.get()));
  }

  void turn_away(const Error& cause, const Payload& message) override {
    if (answered_.exchange(true) || withdrawn()) return;
    wire::Buffer returned;
    wire::Returned{id_, message.body}.write(returned);
    send_error(as_told(cause, begun_.get()), returned.view());
  }

  /// Adds the asks that were made on its behalf and must now be cancelled.
  void caller_has_gone(bool cancelled, Asks& dependents) {
    const std::scoped_lock lock(mutex_);
    std::ranges::move(withdraw(cancelled), std::back_inserter(dependents));
  }

 private:
  void send_error(const Error& error, std::string_view returned = {}) {
    answer({.kind = wire::Kind::error, .body = wire::encode_failure(error).view(), .returned = returned}, true);
  }

  bool answer(wire::Envelope envelope, bool past_hard_limit) {
    envelope.id = id_;
    envelope.flow = flow_;
    const std::shared_ptr<Peer>& peer = asks_->peer_;
    if (!watches_) return peer->post_in_session(asks_->session_, envelope, importance_, past_hard_limit);
    peer->queue().post_in_session(peer, asks_->session_, envelope, importance_);  // Behind the target's last messages.
    return true;
  }

  const std::shared_ptr<InboundAsks> asks_;
  const std::uint64_t id_;
  const FlowId flow_;
  const bool watches_;
  const Importance importance_;  // The env's own endpoints end with it, which its goodbye says too.
  RelaxedAtomic<bool> begun_;
  std::atomic<bool> answered_ = false;
};

/// Envelopes from one sender to one endpoint, as they came. A worker reads them in place, so the poll loop allocates
/// once for the run, and not for each message.
class InboundMail final : public ForeignMail {
 public:
  InboundMail(std::shared_ptr<InboundAsks> asks, SharedBytes run, std::uint32_t messages, ReplyChannels reply_channels,
              Streams streams)
      : asks_(std::move(asks)),
        run_(std::move(run)),
        reply_channels_(std::move(reply_channels)),
        streams_(std::move(streams)),
        reader_(run_.view()) {
    count = messages;
    bytes = static_cast<std::uint32_t>(run_.view().size());
    asks_->posted_bytes_ += bytes;
    advance();
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~InboundMail() override {
    asks_->left_bytes_ += run_.view().size();
    asks_->report_drained();
  }
  InboundMail(const InboundMail&) = delete;
  InboundMail& operator=(const InboundMail&) = delete;

  Payload front() override {
    return {.name = reader_.type(), .body = reader_.body(), .streams = streams_.empty() ? nullptr : &streams_};
  }

  void pop() override {
    --count;
    bytes = static_cast<std::uint32_t>(reader_.rest().size());
    advance();
  }

  void bounce(std::string_view target, const Error& why) override {
    const std::string_view rest = unread();
    send_back(rest.substr(0, rest.size() - reader_.rest().size()), target, why);
  }

  void bounce_all(std::string_view target, const Error& why, const std::function<void(const Payload&)>& each) override {
    const std::string_view rest = unread();
    for_each_in(*this, [&] { each(front()); });
    send_back(rest, target, why);
  }

 private:
  /// From the message at the front on.
  [[nodiscard]] std::string_view unread() const { return run_.view().substr(run_.view().size() - bytes); }

  void send_back(std::string_view run, std::string_view target, const Error& why) const {
    return_to_sender(run, target, why, [this](wire::Envelope& notice) {
      asks_->peer_->post_in_session(asks_->session_, notice, Importance::mail, true);
    });
  }

  void advance() {
    reader_.next();
    if (!reply_channels_.empty()) context.reply_to = std::move(reply_channels_[reply_channels_.size() - count]);
  }

  const std::shared_ptr<InboundAsks> asks_;
  const SharedBytes run_;
  ReplyChannels reply_channels_;
  const Streams streams_;  // A message that has any is alone in its run.
  wire::MessageReader reader_;
};

// The caller keeps to its own hard limit, which is likely to be the default.
InboundAsks::InboundAsks(std::shared_ptr<Peer> peer)
    : peer_(std::move(peer)),
      session_(peer_->session()),
      most_open_(std::max(EnvOptions().hard_limit.messages, peer_->runtime().options().hard_limit.messages)) {}

std::shared_ptr<ReplyChannel> InboundAsks::open_ask(const wire::Envelope& envelope, FlowId of_answer, TimePoint now) {
  const TimePoint deadline =
      envelope.time_left_ms == 0 ? never : after(now, wire::from_milliseconds(envelope.time_left_ms));
  return std::allocate_shared<InboundAsk>(PoolAllocator<char>(), hold(), envelope, deadline, of_answer);
}

std::unique_ptr<Mail> InboundAsks::make_mail(SharedBytes run, std::uint32_t count, ReplyChannels reply_channels,
                                             Streams streams) {
  return std::make_unique<InboundMail>(hold(), std::move(run), count, std::move(reply_channels), std::move(streams));
}

// With one count for all, the poll loop would fight for its cache line with the workers that end earlier mail.
std::shared_ptr<InboundAsks> InboundAsks::hold() {
  if (!frames_hold_)
    frames_hold_ = std::allocate_shared<std::shared_ptr<InboundAsks>>(PoolAllocator<char>(), shared_from_this());
  return {frames_hold_, this};
}

bool InboundAsks::has_less_waiting_than(std::size_t bytes) {
  if (posted_bytes_.get() - seen_left_bytes_ >= bytes) seen_left_bytes_ = left_bytes_;
  return posted_bytes_.get() - seen_left_bytes_ < bytes;
}

std::optional<Error> InboundAsks::overload() const {
  if (open_count_.get() <= most_open_) return std::nullopt;
  return Error(ErrorCode::overloaded,
               concat("one env may have at most ", most_open_, " unanswered asks and watches in env ",
                      quote(peer_->runtime().id().name), " (hard_limit)"));
}

void InboundAsks::when_drained(std::shared_ptr<ReplyChannel> reply_to) {
  {
    const std::scoped_lock lock(mutex_);
    drain_waiters_.push_back(std::move(reply_to));
    has_drain_waiters_ = true;
  }
  report_drained();
}

void InboundAsks::report_drained() {
  if (!has_drain_waiters_) return;
  std::unique_lock lock(mutex_);
  if (const std::size_t left = left_bytes_; left != posted_bytes_.get()) return;
  has_drain_waiters_ = false;
  const ReplyChannels waiters = std::exchange(drain_waiters_, {});
  lock.unlock();
  for (const auto& waiter : waiters) fulfil(*waiter, std::monostate());
}

void InboundAsks::withdraw(std::optional<std::uint64_t> id, bool cancelled) {
  std::vector<std::shared_ptr<Pending>> dependents;
  std::unique_lock lock(mutex_);
  auto [each, last] = id ? open_.equal_range(*id) : std::pair(open_.begin(), open_.end());
  for (; each != last; ++each) each->second->caller_has_gone(cancelled, dependents);
  lock.unlock();
  Pending::cancel_all(std::move(dependents), "the ask being handled was cancelled");
}

void return_to_sender(std::string_view run, std::string_view target, const Error& why,
                      const std::function<void(wire::Envelope&)>& tell, bool has_receipts) {
  const wire::Buffer failure = wire::encode_failure(why);
  wire::EnvelopeReader message(run);
  for (bool more = message.next(); more;) {
    wire::Envelope notice{
        .kind = wire::Kind::dead_letter, .route = {.target = target}, .type = message->type, .body = failure.view()};
    wire::Buffer returned;
    do {
      ++notice.id;
      wire::Returned{has_receipts ? message->id : 0, message->body}.write(returned);
      more = message.next();
    } while (more && message->type == notice.type && returned.size() < wire::full_frame);
    notice.returned = returned.view();
    tell(notice);
  }
}

}  // namespace askbus::detail
