#pragma once

#include <askbus/inspection.hpp>

#include <functional>
#include <span>

#include "ask/recipient.hpp"
#include "link.hpp"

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
  virtual void send(std::uint64_t number, std::string_view path, const Payload& message,
                    const SendContext& context) = 0;

  /// Whatever the path.
  [[nodiscard]] virtual bool has_room_for_all() const = 0;
  [[nodiscard]] virtual bool has_room(std::string_view path) const = 0;
  [[nodiscard]] virtual Pressure pressure(std::string_view path) const = 0;
  virtual void tell_when_room(std::string_view path, const std::shared_ptr<Pending>& waiter) = 0;

  /// When anything last came from the env.
  [[nodiscard]] virtual TimePoint heard() const = 0;

  /// When it was last known to be alive, or `never` while a link vouches for it.
  [[nodiscard]] virtual TimePoint silent_since() const = 0;
};

/// Sends on many channels at the cost of one. An env has one, for one thread at a time.
class Multicast {
 public:
  virtual ~Multicast() = default;

  virtual void set_audience(std::span<const std::shared_ptr<Channel>> channels) = 0;

  /// As each channel's. Returns false, and does nothing, if they must be called one by one for now.
  virtual bool send(std::uint64_t number, std::string_view path, const Payload& message,
                    const SendContext& context) = 0;
};

/// An env's links to its brokers. It belongs to the poll loop.
class BrokerLinks {
 public:
  virtual ~BrokerLinks() = default;

  [[nodiscard]] virtual const std::vector<LinkId>& brokers() const = 0;
  [[nodiscard]] virtual std::vector<LinkId> brokers_up() const = 0;
  [[nodiscard]] virtual const Link* find(LinkId id) const = 0;

  /// Why no broker is up, or nothing if one is.
  [[nodiscard]] virtual std::string broker_trouble() const = 0;

  void send(LinkId link, const wire::Header& header) const { find(link)->driver->send(link, header, {}); }
};

/// How a feature plugs into the poll loop, which calls it with no lock held. It must not block.
class TransportListener {
 public:
  virtual ~TransportListener() = default;

  virtual void on_session_opened(const EnvId& /*peer*/) {}
  virtual void on_session_ended(const EnvId& /*peer*/, bool /*said_goodbye*/, TimePoint /*heard*/, TimePoint /*now*/) {}
  virtual void on_network_error(const Error& /*error*/) {}

  virtual void on_broker_up(LinkId /*broker*/, TimePoint /*now*/) {}
  virtual void on_broker_down(LinkId /*broker*/, TimePoint /*now*/) {}

  /// For the kinds of frame that are not about sessions. Throws an Error for one that is malformed.
  virtual void on_broker_frame(LinkId /*broker*/, const wire::Frame& /*frame*/, TimePoint /*now*/) {}

  /// After each batch of frames and commands.
  virtual void on_round() {}

  /// Once a heartbeat at least. Returns when to call it next.
  virtual TimePoint on_tick(TimePoint /*now*/) { return never; }

  /// The sessions have ended, and the links are about to.
  virtual void on_closing() {}
};

/// The way to other envs. Any thread may call it, also once it has closed.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Only before the poll loop starts. The listener must outlast that.
  virtual void add_listener(TransportListener& listener) = 0;
  virtual BrokerLinks& broker_links() = 0;
  virtual Multicast& multicast() = 0;

  /// The endpoint that a ref names.
  virtual std::shared_ptr<Recipient> bind(const EnvId& env, std::string path, std::uint64_t uid) = 0;

  /// Whatever is at the URI when a message gets there. With an address, the env's name may be empty.
  virtual std::shared_ptr<Recipient> select(const Uri& uri) = 0;

  /// It replaces any other to that env. The session opens once something is posted to the env.
  virtual std::shared_ptr<Channel> open_channel(const EnvId& env, std::weak_ptr<Channel::Listener> listener) = 0;

  /// To each env that it has posted to.
  [[nodiscard]] virtual std::vector<Inspection::Flow> flows() = 0;

  /// Has the poll loop call `command`. Returns false if that has closed.
  virtual bool execute(std::function<void(TimePoint now)> command) = 0;

  /// Answers `done` once all that was posted so far is in an inbox or has been given up.
  virtual void flush(std::shared_ptr<Pending> done) = 0;

  /// Delivers what was posted and says goodbye, gives up what remains at `deadline`, and then answers `done`.
  virtual void close(TimePoint deadline, std::shared_ptr<Pending> done) = 0;
};

}  // namespace askbus::detail
