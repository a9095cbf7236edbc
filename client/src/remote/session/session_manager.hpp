#pragma once

#include <map>

#include "remote/routing/env_resolver.hpp"
#include "remote/session/deadline_queue.hpp"
#include "remote/session/session_driver.hpp"

namespace askbus::detail {

/// All of an env's dealings with other envs, without the sockets: it takes links' events and a time, and sends frames.
/// One thread calls it, and calls work() after each event or batch of events, and when `wake` is called.
class SessionManager {
 public:
  /// Any thread may call `wake`, even after the SessionManager is gone. `shortcuts` may be null.
  SessionManager(const std::shared_ptr<Runtime>& runtime, std::shared_ptr<const Mounts> mounts, DiallingDriver& dialler,
                 ShortcutDriver* shortcuts, std::function<void()> wake);
  ~SessionManager();
  SessionManager(const SessionManager&) = delete;
  SessionManager& operator=(const SessionManager&) = delete;

  /// Any thread may use it.
  [[nodiscard]] std::shared_ptr<Transport> transport() const { return transport_; }

  /// Answers `done` once a broker has taken this env and the others have had their chance.
  void when_registered(std::shared_ptr<Pending> done, TimePoint now);

  /// One more has been found behind a name. Its link is about to come up.
  void add_broker(LinkId link, const std::string& address) { links_.add_broker(link, address); }

  void on_up(LinkDriver& driver, LinkId link, const LinkInfo& far_end, TimePoint now);

  /// For a link with a ticket.
  void on_shortcut_up(LinkDriver& driver, LinkId link, const LinkInfo& far_end, ShortcutKind kind, TimePoint now);

  /// Also for each failure to bring a dialled link up.
  void on_down(LinkId link, const Error& why, bool on_purpose, TimePoint now);

  /// Nothing has come on the link for two heartbeats. It must be said again after each time that something has.
  void on_silent(LinkId link, Duration silence, TimePoint now);

  void on_frame(LinkId link, const wire::Frame& frame, TimePoint now);

  /// Returns when to call it next. `now` itself means as soon as the senders have had the core for a moment.
  TimePoint work(TimePoint now);

  [[nodiscard]] bool is_filling() const { return is_sharing_ || !touched_.empty() || !flushes_.empty(); }

  /// Whether the transport has been closed, and all is settled.
  [[nodiscard]] bool closed() const { return closed_; }

 private:
  using Key = std::pair<std::string_view, std::uint64_t>;  // The name is a view of the Peer's.
  using Drivers = std::map<Key, SessionDriver>;

  void set_time(TimePoint now);
  SessionDriver& driver_for(const std::shared_ptr<Peer>& peer);
  void settle(Drivers::iterator ended);
  Shortcut* shortcut_to(std::string_view name, std::uint64_t incarnation);
  template <class Function>
  void for_each_reached_by(const Link& link, const Function& function);
  [[nodiscard]] std::optional<EnvResolver::KnownEnv> recall(const EnvId& wanted);
  void take_session_frame(LinkId link, const wire::SessionHeader& header, std::string_view envelopes);
  bool accept_session(LinkId link, const wire::SessionHeader& header);
  void take_requests();
  void advance_flushes();
  void touch(const SessionDriver& driver);
  void pump_touched();
  [[nodiscard]] TimePoint soon() const;
  void tick();
  void check_registration();
  void advance_close();
  void close_now();

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<CommandQueue> commands_;
  const std::shared_ptr<const Mounts> mounts_;
  Links links_;
  std::shared_ptr<RemoteTransport> transport_;
  PieceJoiner::Budget unfinished_{backlog_limit(runtime_->options()), runtime_->options().max_message_size};
  Shortcut::Shared shortcuts_;
  const SessionDriver::Surroundings around_{links_, *mounts_, transport_->listeners(), unfinished_, shortcuts_};
  EnvResolver resolver_;
  StringMap<UsageCount> opened_by_;  // The sessions that each key has opened.
  Drivers drivers_;
  DeadlineQueue<SessionDriver> deadlines_;
  std::uint64_t last_token_ = 0;

  TimePoint now_;
  TimePoint next_tick_;

  bool links_changed_ = false;  // Since the last tick. Any session that is searching may care.
  CommandQueue::Requests requests_;
  bool is_sharing_ = false;  // Publishers are filling a block.
  std::vector<std::shared_ptr<Peer>> touched_;

  std::vector<std::shared_ptr<Pending>> flushes_;  // That no longer wait for envs to be resolved.
  std::shared_ptr<Pending> registered_;
  TimePoint registration_began_;
  std::optional<CommandQueue::Close> closing_;
  bool closed_ = false;
};

}  // namespace askbus::detail
