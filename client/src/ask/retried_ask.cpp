#include "ask/retried_ask.hpp"

#include "ask/runtime.hpp"
#include "ask/streams/stream_pipe.hpp"
#include "hash.hpp"

namespace askbus::detail {
namespace {

/// It has the message, and one attempt at a time. Whichever thread ends an attempt decides what follows.
class RetriedAsk : public std::enable_shared_from_this<RetriedAsk> {
 public:
  RetriedAsk(std::shared_ptr<Recipient> target, RawMessage message, const SendContext& context,
             const RetryOptions& options)
      : target_(std::move(target)),
        message_(std::move(message)),
        sender_(context.sender != nullptr ? context.sender->shared_from_this() : nullptr),
        headers_(context.headers),
        ask_(context.pending),
        options_(options) {}

  double attempt();

 private:
  class Attempt;

  [[nodiscard]] bool may_pass(const Error& why) const {
    using enum ErrorCode;
    switch (why.code()) {
      case stopped: return target_->uid() == 0;  // A ref never comes back.
      case shutting_down: return !target_->runtime().shutting_down();
      case not_found:
      case overloaded:
      case timeout:
      case unreachable:
      case cancelled:
      case handler_failed: return true;
      default: return false;
    }
  }

  /// Nothing if `why` is the ask's end.
  [[nodiscard]] std::optional<TimePoint> next_attempt(const Error& why) const {
    if (attempts_ >= options_.attempts || !may_pass(why) || (why.may_have_run() && !options_.idempotent) ||
        ask_->done())
      return std::nullopt;
    constexpr unsigned most_doublings = 5;
    constexpr std::uint64_t steps = 1024;
    const Runtime& runtime = target_->runtime();
    const Duration half = std::min<Duration>(options_.backoff, std::chrono::hours(1)) *
                          (1U << std::min(attempts_ - 1, most_doublings)) / 2;
    const auto jitter = static_cast<Duration::rep>(mix(seed_ + attempts_) % steps);
    const TimePoint time = runtime.now() + half + (half / Duration::rep{steps} * jitter);
    return time < ask_->deadline() ? std::optional(time) : std::nullopt;
  }

  void failed(const Error& why) {
    may_have_run_ = may_have_run_ || why.may_have_run();
    if (!may_have_run_) ask_->take_back_begin();
    if (const std::optional<TimePoint> time = next_attempt(why))
      return run_at(target_->runtime().engine(), *time, [self = shared_from_this()] { self->attempt(); });
    const std::string text =
        attempts_ > 1 ? concat(why.what(), " (attempt ", attempts_, " of ", options_.attempts, ")") : why.what();
    ask_->fail(why.reworded(text, may_have_run_));
  }

  const std::shared_ptr<Recipient> target_;
  RawMessage message_;
  const std::shared_ptr<LocalSender> sender_;
  const std::shared_ptr<const Headers> headers_;
  const std::shared_ptr<Pending> ask_;
  const RetryOptions options_;
  const std::uint64_t seed_ = mix(target_->runtime().id().incarnation + ++target_->runtime().counters().retried_asks);
  const std::shared_ptr<TriedMembers> tried_ = std::make_shared<TriedMembers>();
  unsigned attempts_ = 0;
  bool may_have_run_ = false;
  std::atomic<bool> answered_ = false;
};

class RetriedAsk::Attempt final : public Pending {
 public:
  explicit Attempt(std::shared_ptr<RetriedAsk> whole) : whole_(std::move(whole)) {}

  // The whole ask hears first, so that it never ends with "did not run" while this can.
  bool begin() override { return whole_->ask_->begin() && Pending::begin(); }

  bool depart(OutstandingAsks& table, std::uint64_t id) override {
    if (!whole_->ask_->begin()) cancel("its ask has ended");
    return Pending::depart(table, id);
  }

  /// One that will be repeated is no dead letter.
  bool hand_back(const Error& cause) override {
    if (Pending::hand_back(cause)) return true;
    if (!is_not_last_ || cause.may_have_run() || !whole_->may_pass(cause)) return false;
    take_back_begin();
    fail(cause);
    return true;
  }

  [[nodiscard]] std::shared_ptr<TriedMembers> tried_members() const override { return whole_->tried_; }

 private:
  bool keep(const Payload& value) override {
    if (!whole_->answered_.exchange(true)) whole_->ask_->reply(value);
    return true;
  }

  const std::shared_ptr<RetriedAsk> whole_;
  const bool is_not_last_ = whole_->attempts_ < whole_->options_.attempts;
};

double RetriedAsk::attempt() {
  if (ask_->done()) return 0;
  ++attempts_;
  const std::shared_ptr<Pending> attempt = std::make_shared<Attempt>(shared_from_this());
  attempt->observe([self = shared_from_this()](const Error* cause) {
    if (cause != nullptr) self->failed(*cause);
  });
  const Payload message = payload_of(message_, message_type<RawMessage>);
  const Duration left = ask_->deadline() == never ? forever : ask_->deadline() - target_->runtime().now();
  Pending::start_ask(attempt, target_, message, sender_.get(), std::min(left, options_.attempt_timeout), nullptr);
  if (!ask_->add_dependent(attempt)) attempt->cancel("it was cancelled");
  if (attempt->done()) return 0;
  return target_->deliver(message, {.sender = sender_.get(), .pending = attempt, .headers = headers_});
}

}  // namespace

double deliver_with_retry(const std::shared_ptr<Recipient>& target, const Payload& message, const SendContext& context,
                          const RetryOptions& options) {
  RawMessage copy;
  try {
    if (message.type != nullptr && message.type->encode == nullptr)
      throw Error(ErrorCode::bad_message,
                  concat("with_retry keeps an encoded copy, so ", message.name, " needs ASKBUS_MESSAGE"));
    copy = to_raw(message);
    join_env(&copy.streams, target->shared_runtime());
  } catch (const Error& why) {
    target->runtime().dead_letters().refuse(*target, message, context.pending.get(), why);
    return 0;
  }
  return std::make_shared<RetriedAsk>(target, std::move(copy), context, options)->attempt();
}

}  // namespace askbus::detail
