// The state behind a Future.
#pragma once

#include <askbus/detail/alarm.hpp>
#include <askbus/detail/asker.hpp>
#include <askbus/detail/job.hpp>
#include <askbus/detail/types.hpp>
#include <askbus/result.hpp>

#include <condition_variable>
#include <span>

namespace askbus::detail {

class Cell;

/// A table that holds an ask while it is in another env. It lasts until each of its asks has ended or been handed back.
class Ledger {
 public:
  virtual ~Ledger() = default;

  virtual std::shared_ptr<Ledger> share() = 0;

  /// The ask has ended here, with no answer from there.
  virtual void give_up(std::uint64_t id, ErrorCode why) = 0;
};

/// Has a copy of an ask's message, and other endpoints to try it on.
class Keeper {
 public:
  virtual ~Keeper() = default;

  /// Both are about an ask that certainly did not run.
  [[nodiscard]] virtual bool moves_after(const Error& why) const = 0;
  virtual void move(const Error& why) = 0;

  // Any thread may call these, also while the ask moves.
  [[nodiscard]] virtual bool is_at(const Recipient& endpoint) const = 0;
  virtual void ended(const Error* cause) = 0;
};

/// Something that ends exactly once, with a value or an Error. Once it has been started, any thread that holds
/// a pointer to it may call it.
class Pending : public Asker, public Alarm {
 public:
  ~Pending() override;

  // These are given the pointer, because keeping a weak one would cost each ask four atomic steps.
  using Self = const std::shared_ptr<Pending>&;

  /// Starts an ask, on behalf of `caller` if that is not null. Without a limit it has the deadline of the ask being
  /// `handled`, or else ask_timeout.
  static void start_ask(Self self, const std::shared_ptr<Recipient>& target, const Payload& message, Cell* caller,
                        std::optional<Duration> limit, const Asker* handled);

  /// Starts anything else. `subject` begins its errors' text.
  static void start(Self self, std::shared_ptr<Recipient> target, std::string subject, Duration limit);

  /// Ends with the first error of its parts(), or when they all have values.
  static void start_join(Self self);

  /// The ask is leaving for another env. Returns false if it has already ended.
  bool depart(Ledger& ledger, std::uint64_t id);

  /// Holds `keeper` until the ask ends.
  void keep_with(std::shared_ptr<Keeper> keeper);

  [[nodiscard]] std::shared_ptr<Recipient> caller() const override;
  bool hand_back(const Error& cause) override;
  bool begin() override;
  void reply(const Payload& value) override;
  void fail(const Error& cause) override;

  /// Also cancels the asks that were made on this one's behalf.
  void cancel(std::string_view why);
  static void cancel_all(Asks asks, std::string_view why);

  [[nodiscard]] bool done() const { return done_; }
  [[nodiscard]] Duration limit() const { return limit_; }
  [[nodiscard]] Duration time_left() const;

  /// Of an ask: where it went, and its message's type. Anything else has no type.
  [[nodiscard]] const Recipient& target() const { return *target_; }
  [[nodiscard]] bool is_ask() const { return is_ask_; }
  [[nodiscard]] std::string_view type() const { return type_; }

  /// What it waits for, in words.
  [[nodiscard]] std::string subject() const;

  /// Like done(), but once it has said yes, taking the value is no longer a blocking wait.
  bool poll();

  /// Blocks. Throws on a thread that must not.
  bool wait(Duration limit);

  /// Runs `job` once this has ended: in the turn of the endpoint that calls this, or else on the pool.
  void then(std::unique_ptr<Job> job);
  void then_on_pool(std::unique_ptr<Job> job);
  void then_in_turn(std::shared_ptr<Cell> cell, std::unique_ptr<Job> job);

  /// Its Future is gone, so no other thread can be taking the value.
  void has_one_taker() { one_taker_ = true; }

  /// On whichever thread ends it, which may be the poll loop.
  void then_at_once(std::unique_ptr<Job> job);

  /// Fails any part that waits for `endpoint` to take mail, which it cannot while it waits for this.
  void fail_if_waiting_on(const Recipient& endpoint);

  /// Whether it may end only when some endpoint takes mail, unlike a delay.
  [[nodiscard]] virtual bool needs_an_answer() const { return true; }

  /// Once done: the error without the subject, or null.
  [[nodiscard]] const Error* cause() const { return cause_.get(); }
  [[nodiscard]] Error error() const { return explain(*cause_); }

 protected:
  /// Keeps `value` if it is an object of the expected type.
  virtual bool keep(const Payload& /*value*/) { return true; }
  [[nodiscard]] virtual std::span<const std::shared_ptr<Pending>> parts() const { return {}; }

  /// Throws the error, or if the value has been taken before.
  void claim_value();
  [[noreturn]] void throw_bad_reply(const Error& problem) const;
  [[nodiscard]] Runtime* runtime() const;

  void ring() override;
  void abandon() override;

  std::basic_string<char, std::char_traits<char>, Recycler<char>> encoded_;  ///< A reply that keep() did not.

 private:
  enum class Where : std::uint8_t { at_once, pool, turn };

  void arm(Self self, TimePoint now, Duration limit);
  Asks give_up(ErrorCode code, const std::string& why);
  void finish(std::unique_lock<SpinLock>& lock);
  void attach(std::unique_ptr<Job> job, Where where, std::shared_ptr<Cell> cell);
  void dispatch(std::unique_ptr<Job> job, Where where, Cell* cell) const;
  void sleep_until(TimePoint deadline);
  [[nodiscard]] Error explain(const Error& cause) const;

  std::shared_ptr<Recipient> target_;
  std::string_view type_;
  std::string text_;  // The subject, or a raw message's type name.
  Duration limit_{};
  std::shared_ptr<Cell> caller_;
  bool inherited_ = false;
  bool roughly_timed_ = false;

  std::atomic<bool> done_ = false;
  std::atomic<bool> seen_done_ = false;
  std::atomic<bool> taken_ = false;
  bool may_have_run_ = false;
  bool has_consumer_ = false;
  bool one_taker_ = false;
  Where where_ = Where::at_once;
  std::unique_ptr<Error> cause_;
  std::unique_ptr<Job> job_;
  std::shared_ptr<Cell> cell_;  // In whose turn the job runs, if not in the caller's.
  std::shared_ptr<Keeper> keeper_;
  Ledger* ledger_ = nullptr;
  std::uint64_t id_ = 0;
  std::unique_ptr<std::condition_variable_any> sleepers_;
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
class Answer final : public Outcome<T> {
 public:
  Answer() {}  // NOLINT(*-use-equals-default): with a default one, all of it would first be set to zero
  Stored<T> take() override {
    this->claim_value();
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      if (value_) return std::move(*value_);

      try {
        return detail::take<T, portable>({.body = this->encoded_}, reply_type<T, portable>, this->runtime());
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
