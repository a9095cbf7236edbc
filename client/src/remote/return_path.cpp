#include "remote/return_path.hpp"

#include "remote/remote_recipient.hpp"
#include "runtime/runtime.hpp"

namespace askbus::remote {

/// An ask from another env. Whoever answers it encodes the answer.
class IncomingAsk final : public detail::Asker {
 public:
  IncomingAsk(std::shared_ptr<ReturnPath> path, const wire::Envelope& envelope, TimePoint deadline)
      : path_(std::move(path)),
        id_(envelope.id),
        watches_(envelope.kind == wire::Kind::watch),
        weight_(watches_ && envelope.route.target.starts_with("/system/") ? Weight::none : Weight::mail) {
    deadline_ = deadline;
    const std::scoped_lock lock(path_->mutex_);
    path_->open_[id_] = this;
    ++path_->open_count_;
  }

  ~IncomingAsk() override {
    const std::scoped_lock lock(path_->mutex_);
    path_->open_count_ -= 1;
    path_->open_.erase(id_);
  }
  IncomingAsk(const IncomingAsk&) = delete;
  IncomingAsk& operator=(const IncomingAsk&) = delete;

  bool begin() override {
    begun_.set(!withdrawn());
    return begun_.get();
  }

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
    if (!answered_.exchange(true) && !withdrawn()) send_error(as_told(cause, begun_.get()));
  }

  void turn_away(const Error& cause, const detail::Payload& message) override {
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
    const std::shared_ptr<Peer>& peer = path_->peer_;
    if (!watches_) return peer->post_in_session(path_->session_, envelope, weight_, past_hard_limit);
    peer->line().post_in_session(peer, path_->session_, envelope, weight_);  // Behind the target's last messages.
    return true;
  }

  const std::shared_ptr<ReturnPath> path_;
  const std::uint64_t id_;
  const bool watches_;
  const Weight weight_;  // The env's own endpoints end with it, which its goodbye says too.
  Counter<bool> begun_;
  std::atomic<bool> answered_ = false;
};

/// Envelopes from one sender to one endpoint, as they came. A worker reads them in place, so the poll loop allocates
/// once for the run, and not for each message.
class Bundle final : public detail::ForeignMail {
 public:
  Bundle(std::shared_ptr<ReturnPath> path, SharedBytes run, std::uint32_t messages, Askers askers)
      : path_(std::move(path)), run_(std::move(run)), askers_(std::move(askers)), reader_(run_.view()) {
    count = messages;
    bytes = static_cast<std::uint32_t>(run_.view().size());
    path_->waiting_bytes_ += bytes;
    advance();
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~Bundle() override {
    path_->waiting_bytes_ -= run_.view().size();
    if (path_->waiting_bytes_ == 0) path_->report_drained();
  }
  Bundle(const Bundle&) = delete;
  Bundle& operator=(const Bundle&) = delete;

  detail::Payload front() override { return {.name = reader_->type, .body = reader_->body}; }

  void pop() override {
    --count;
    bytes = static_cast<std::uint32_t>(reader_.rest().size());
    advance();
  }

  void bounce(std::string_view target, const Error& why) override {
    const std::string_view rest = unread();
    send_back(rest.substr(0, rest.size() - reader_.rest().size()), target, why);
  }

  void bounce_all(std::string_view target, const Error& why,
                  const std::function<void(const detail::Payload&)>& each) override {
    const std::string_view rest = unread();
    detail::for_each_in(*this, [&] { each(front()); });
    send_back(rest, target, why);
  }

 private:
  /// From the message at the front on.
  [[nodiscard]] std::string_view unread() const { return run_.view().substr(run_.view().size() - bytes); }

  void send_back(std::string_view run, std::string_view target, const Error& why) const {
    return_to_sender(run, target, why, [this](wire::Envelope& notice) {
      path_->peer_->post_in_session(path_->session_, notice, Weight::mail, true);
    });
  }

  void advance() {
    reader_.next();
    if (!askers_.empty()) context.asker = std::move(askers_[askers_.size() - count]);
  }

  const std::shared_ptr<ReturnPath> path_;
  const SharedBytes run_;
  Askers askers_;
  wire::EnvelopeReader reader_;
};

// The caller keeps to its own hard limit, which is likely to be the default.
ReturnPath::ReturnPath(std::shared_ptr<Peer> peer)
    : peer_(std::move(peer)),
      session_(peer_->session()),
      most_open_(std::max(EnvOptions().hard_limit.messages, peer_->runtime().options().hard_limit.messages)) {}

std::shared_ptr<detail::Asker> ReturnPath::open_ask(const wire::Envelope& envelope, TimePoint now) {
  const TimePoint deadline =
      envelope.time_left_ms == 0 ? never : after(now, wire::from_milliseconds(envelope.time_left_ms));
  return std::allocate_shared<IncomingAsk>(detail::Recycler<char>(), shared_from_this(), envelope, deadline);
}

std::unique_ptr<detail::Mail> ReturnPath::make_mail(SharedBytes run, std::uint32_t count, Askers askers) {
  return std::make_unique<Bundle>(shared_from_this(), std::move(run), count, std::move(askers));
}

std::optional<Error> ReturnPath::overload() const {
  if (open_count_.get() <= most_open_) return std::nullopt;
  return Error(ErrorCode::overloaded,
               concat("one env may have at most ", most_open_, " unanswered asks and watches in env ",
                      quote(peer_->runtime().id().name), " (hard_limit)"));
}

void ReturnPath::when_drained(std::shared_ptr<detail::Asker> asker) {
  {
    const std::scoped_lock lock(mutex_);
    drain_waiters_.push_back(std::move(asker));
    has_drain_waiters_ = true;
  }
  if (waiting_bytes_ == 0) report_drained();
}

void ReturnPath::report_drained() {
  if (!has_drain_waiters_) return;
  std::unique_lock lock(mutex_);
  if (waiting_bytes_ > 0) return;
  has_drain_waiters_ = false;
  const Askers waiters = std::exchange(drain_waiters_, {});
  lock.unlock();
  for (const auto& waiter : waiters) detail::fulfil(*waiter, std::monostate());
}

void ReturnPath::withdraw(std::optional<std::uint64_t> id, bool cancelled) {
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

}  // namespace askbus::remote
