#pragma once

#include <functional>

#include "runtime/engine.hpp"
#include "runtime/listing.hpp"
#include "runtime/recipient.hpp"

namespace askbus::detail {

/// One session with another env, for a sender that numbers its messages and keeps them until they are accepted. What
/// is lost with the session makes no dead letter. Any thread may call it, and no call but tell_when_room() calls back.
class Channel {
 public:
  /// The poll loop calls it, with no lock held.
  class Listener {
   public:
    struct Ending {
      Error why;
      bool said_goodbye;
      std::uint64_t last_that_may_have_run;
      std::optional<TimePoint> heard;  ///< When the env last was, if the session ever opened.
    };

    virtual ~Listener() = default;
    virtual void opened() = 0;

    /// All up to this one are in inboxes, or have come back as dead letters.
    virtual void accepted(std::uint64_t number) = 0;

    /// This one could not leave.
    virtual void refused(std::uint64_t number, const Error& why) = 0;
    virtual void ended(const Ending& ending) = 0;
  };

  virtual ~Channel() = default;

  /// The message is encoded, and each number is greater than the last. Does nothing once the session has ended.
  virtual void send(std::uint64_t number, std::string_view path, const Payload& message, const Postmark& postmark) = 0;

  [[nodiscard]] virtual bool has_room(std::string_view path) const = 0;
  [[nodiscard]] virtual Pressure pressure(std::string_view path) const = 0;
  virtual void tell_when_room(std::string_view path, const std::shared_ptr<Pending>& waiter) = 0;

  /// When anything last came from the env.
  [[nodiscard]] virtual TimePoint heard() const = 0;
};

/// The way to other envs. Any thread may call it.
class Transport {
 public:
  virtual ~Transport() = default;

  /// The endpoint that a ref names.
  virtual std::shared_ptr<Recipient> bind(const EnvId& env, std::string path, std::uint64_t uid) = 0;

  /// Whatever is at the URI when a message gets there. With an address, the env's name may be empty.
  virtual std::shared_ptr<Recipient> select(const Uri& uri) = 0;

  /// It replaces any other to that env. The session opens once something is posted to the env.
  virtual std::shared_ptr<Channel> open_channel(const EnvId& env, std::weak_ptr<Channel::Listener> listener) = 0;

  /// Has the brokers keep the listing, for as long as it lives. Enlisting it again asks them again.
  virtual void enlist(const std::shared_ptr<Listing>& listing) = 0;
  virtual void withdraw(std::uint64_t listing) = 0;

  /// Has the brokers confirm that the lists are up to date, which the env's Publisher is then told.
  virtual void sync() = 0;
  virtual void report(Gap gap) = 0;

  /// Answers `done` once all that was posted so far is in an inbox or has been given up.
  virtual void flush(std::shared_ptr<Pending> done) = 0;

  /// Delivers what was posted and says goodbye, gives up what remains at `deadline`, and then answers `done`.
  virtual void close(TimePoint deadline, std::shared_ptr<Pending> done) = 0;
};

/// Mail from another env, which is told when it comes to nothing.
class ForeignMail : public Mail {
 public:
  /// Returns the sent message at its front.
  virtual void bounce(std::string_view target, const Error& why) = 0;

  /// Uses itself up: calls `each` with every sent message, and returns them all.
  virtual void bounce_all(std::string_view target, const Error& why,
                          const std::function<void(const Payload&)>& each) = 0;
};

/// Uses up `mail`, and calls `each()` with every message at its front.
template <class Each>
void for_each_in(Mail& mail, const Each& each) {
  for (each(); mail.count > 1; each()) mail.pop();
}

/// What an RpcEnv is put together from, in place of threads and sockets.
struct EnvParts {
  std::shared_ptr<Engine> engine;

  /// Without it the env can reach no other.
  std::function<std::shared_ptr<Transport>(const std::shared_ptr<Runtime>&)> make_transport = {};

  /// Given, so that a simulation can be replayed. 0 means a random one.
  std::uint64_t incarnation = 0;
};

}  // namespace askbus::detail
