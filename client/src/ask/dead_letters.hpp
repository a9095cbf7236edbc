#pragma once

#include <askbus/events.hpp>
#include <askbus/inspection.hpp>

#include <deque>
#include <functional>

#include "ask/recipient.hpp"
#include "exec/engine.hpp"
#include "text.hpp"

namespace askbus::detail {

/// Counts every message that comes to nothing, and hands it to the callbacks or else to the log. Any thread may call
/// it, with no lock held: a caller that floods it is slowed like any other sender.
class DeadLetters {
 public:
  DeadLetters(const Engine& engine, const Log& log) : engine_(engine), log_(log) {}

  // These two are called before the env starts.
  void run_callbacks_on(std::weak_ptr<SerialExecutor> executor) { executor_ = std::move(executor); }

  /// Messages of this type, or with a final dot of this family, are the library's own, whose failure a Future tells of.
  void exempt(std::string_view type) { exempt_.push_back(type); }

  void subscribe(std::function<void(const DeadLetter&)> callback);

  /// Drops the callbacks, which may hold refs and so keep the env's remains alive.
  void close();

  /// A message that could not be posted. An ask fails; a send throws `why` if it is the caller's to put right.
  void refuse(const Recipient& target, const Payload& message, ReplyChannel* reply_to, const Error& why);

  /// A message that an inbox took and no handler got. `mail` is where it came from, if anywhere.
  void drop(const Recipient& target, const Payload& message, Mail* mail, const Error& why);
  void drop_all(const Recipient& target, Mail& mail, const Error& why);

  /// Takes the message's object or bytes, if the payload has any.
  void publish(const std::string& target, const Payload& message, const Error& why);

  void count_unpublished(std::uint64_t letters) { count_ += letters; }
  [[nodiscard]] std::uint64_t count() const { return count_; }

  [[nodiscard]] std::vector<Inspection::DeadLetters> recent();

 private:
  struct Recent {
    Inspection::DeadLetters letters;
    TimePoint last;
  };

  using Callbacks = std::vector<std::function<void(const DeadLetter&)>>;

  void remember(std::string_view target, std::string_view type, ErrorCode reason);

  void run_callbacks(DeadLetter& letter);
  void log(std::string_view target, std::string_view type, const Error& why);
  void log_suppressed();

  const Engine& engine_;
  const Log& log_;
  std::weak_ptr<SerialExecutor> executor_;
  std::vector<std::string_view> exempt_;
  std::atomic<std::uint64_t> count_ = 0;
  std::atomic<bool> subscribed_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<const Callbacks> callbacks_ = std::make_shared<Callbacks>();
  std::deque<Recent> recent_;  // The newest first.
  TimePoint period_end_;
  unsigned logged_ = 0;
  std::uint64_t suppressed_ = 0;
};

}  // namespace askbus::detail
