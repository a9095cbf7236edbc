#pragma once

#include <askbus/detail/future_state.hpp>
#include <askbus/detail/timer_task.hpp>
#include <askbus/detail/types.hpp>
#include <askbus/result.hpp>

#include <span>

#include <functional>

namespace askbus::detail {

class AtomicHistogram;
class TriedMembers;

/// A table that holds an ask while it is in another env. It lasts until each of its asks has ended or been handed back.
class OutstandingAsks {
 public:
  virtual ~OutstandingAsks() = default;

  virtual std::shared_ptr<OutstandingAsks> share() = 0;

  /// The ask has ended here, with no answer from there.
  virtual void give_up(std::uint64_t id, ErrorCode why) = 0;
};

/// Has a copy of an ask's message, and other endpoints to try it on.
class RetryPolicy {
 public:
  virtual ~RetryPolicy() = default;

  /// Both are about an ask that certainly did not run.
  [[nodiscard]] virtual bool moves_after(const Error& why) const = 0;
  virtual void move(const Error& why) = 0;

  // Any thread may call these, also while the ask moves.
  [[nodiscard]] virtual bool is_at(const Recipient& endpoint) const = 0;
  virtual void ended(const Error* cause) = 0;
};

/// The producer's side of a Future: an ask, a watch, or any other wait with a time limit. Once it has been started,
/// any thread that holds a pointer to it may call it, but only one at a time may give it a value that is not void.
class Pending : public FutureState, public TimerTask {
 public:
  // These are given the pointer, because keeping a weak one would cost each ask four atomic steps.
  using Self = const std::shared_ptr<Pending>&;

  /// Starts an ask, on behalf of `caller` if that is not null. Without a limit it has the deadline of the ask being
  /// `handled`, or else ask_timeout.
  static void start_ask(Self self, const std::shared_ptr<Recipient>& target, const Payload& message,
                        LocalSender* caller, std::optional<Duration> limit, const ReplyChannel* handled);

  /// Starts anything else. `subject` begins its errors' text.
  static void start(Self self, std::shared_ptr<Recipient> target, std::string subject, Duration limit);

  /// The ask is leaving for another env. Returns false if it has already ended.
  virtual bool depart(OutstandingAsks& table, std::uint64_t id);

  /// Holds `retry` until the ask ends.
  void retry_with(std::shared_ptr<RetryPolicy> retry);

  /// Tells `observer` the cause, or null, on the thread that ends it and beside any consumer. Only before it starts.
  using Observer = std::function<void(const Error* cause)>;
  void observe(Observer observer) { observer_ = std::make_unique<Observer>(std::move(observer)); }

  /// What begin() allowed has turned out not to have run.
  void take_back_begin();

  /// Of an attempt at an ask: the members of a service that the attempts have been to.
  [[nodiscard]] virtual std::shared_ptr<TriedMembers> tried_members() const { return nullptr; }

  bool hand_back(const Error& cause) override;
  bool begin() override;
  void reply(const Payload& value) override;
  void fail(const Error& cause) override;

  /// Also cancels the asks that were made on this one's behalf.
  void cancel(std::string_view why);
  static void cancel_all(Asks asks, std::string_view why);

  /// Fails any part that waits for `endpoint` to take mail, which it cannot while it waits for this.
  void fail_if_waiting_on(const Recipient& endpoint);

  [[nodiscard]] Duration time_left() const;
  [[nodiscard]] bool is_ask() const { return is_ask_; }
  /// Or it is a when_all of such.
  [[nodiscard]] bool is_for_asks() const { return is_ask_ || (!parts().empty() && parts().front()->is_ask_); }
  [[nodiscard]] bool may_skip_inbox() const { return may_skip_inbox_; }

  /// That of an ask's message.
  [[nodiscard]] std::string_view type() const { return type_; }

  /// What it waits for, in words.
  [[nodiscard]] std::string subject() const;

  /// Whether it may end only when some endpoint takes mail, unlike a delay.
  [[nodiscard]] virtual bool needs_an_answer() const { return true; }

  /// Whether it waits for cancelled work to end, so that cancelling it would gain nothing.
  [[nodiscard]] virtual bool is_cleanup() const { return false; }
  /// Those of a when_all.
  [[nodiscard]] virtual std::span<const std::shared_ptr<Pending>> parts() const { return {}; }

 protected:
  /// Keeps `value` if it is an object of the expected type.
  virtual bool keep(const Payload& /*value*/) { return true; }

  [[noreturn]] void throw_bad_reply(const Error& problem) const;
  void expire() override;
  void abandon() override;
  void block(LocalSender& endpoint) override;

  std::basic_string<char, std::char_traits<char>, PoolAllocator<char>> encoded_;  ///< A reply that keep() did not,
  std::unique_ptr<Streams> streams_;                                              ///< and its streams.
  bool may_skip_inbox_ = false;  ///< A coroutine that finds it done may go straight on.

 private:
  void arm(Self self, TimePoint now, Duration limit);
  void time_as_sample(const Payload& message, std::uint32_t weight);
  void keep_encoded(const Payload& value);
  Asks give_up(ErrorCode code, const std::string& why);
  void finish(std::unique_lock<SpinLock>& lock);
  void complete_observed(std::unique_lock<SpinLock>& lock);
  [[nodiscard]] Error explain(const Error& cause) const override;

  std::string_view type_;
  std::string text_;  // The subject, or a raw message's type name.
  Duration limit_{};
  std::shared_ptr<RetryPolicy> retry_;
  std::unique_ptr<Observer> observer_;
  OutstandingAsks* table_ = nullptr;
  std::uint64_t id_ = 0;
  AtomicHistogram* waits_ = nullptr;  // Only a sample has these three.
  TimePoint began_;
  std::uint32_t weight_ = 0;
  bool inherited_ = false;
  bool roughly_timed_ = false;
  bool may_have_run_ = false;
};

template <class T>
class Outcome : public Pending {
 public:
  /// Once done: moves the value out, or throws the error.
  virtual Stored<T> take() = 0;

  Result<T> result() {
    if (cause() != nullptr) return Result<T>(error());
    try {
      return {std::in_place, take()};
    } catch (const Error& error) {
      return Result<T>(error);
    }
  }
};

/// The outcome of an ask. A reply from another env is decoded by whoever takes it.
template <class T, bool portable = true>
class PendingReply final : public Outcome<T> {
 public:
  PendingReply() {}  // NOLINT(*-use-equals-default): with a default one, all of it would first be set to zero
  Stored<T> take() override {
    this->claim_value();
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      if (value_) return std::move(*value_);
      const std::unique_ptr<Streams> streams = std::move(this->streams_);

      try {
        return detail::take<T, portable>({.body = this->encoded_, .streams = streams.get()}, reply_type<T, portable>,
                                         this->runtime());
      } catch (const Error& problem) {
        this->throw_bad_reply(problem);
      }
    }
  }

 private:
  bool keep(const Payload& value) override {
    if constexpr (std::same_as<T, RawMessage>) {
      value_.emplace(to_raw(value));
    } else if constexpr (!std::is_void_v<T>) {
      if (!describes(value.type, reply_type<T, portable>)) return false;
      value_.emplace(std::move(*static_cast<T*>(value.object)));
    }
    return true;
  }

  std::optional<Stored<T>> value_;
};

}  // namespace askbus::detail
