#pragma once

#include <map>

#include "remote/agenda.hpp"
#include "remote/announcer.hpp"
#include "remote/conversation.hpp"
#include "remote/finder.hpp"
#include "remote/peers.hpp"
#include "runtime/runtime.hpp"

namespace askbus::remote {

/// All of an env's dealings with other envs, without the sockets: it takes links' events and a time, and sends frames.
/// One thread calls it, and calls work() after each event or batch of events, and when `wake` is called.
class Exchange {
 public:
  /// Any thread may call `wake`, even after the Exchange is gone.
  Exchange(const std::shared_ptr<detail::Runtime>& runtime, Network& network, std::function<void()> wake);
  ~Exchange();
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  /// Any thread may use it.
  [[nodiscard]] std::shared_ptr<detail::Transport> transport() const { return peers_; }

  /// Answers `done` once a broker has taken this env and the others have had their chance.
  void when_registered(std::shared_ptr<Pending> done, TimePoint now);

  void on_up(LinkId link, const LinkInfo& far_end, TimePoint now);

  /// Also for each failure to bring a dialled link up.
  void on_down(LinkId link, const Error& why, bool on_purpose, TimePoint now);

  void on_frame(LinkId link, const wire::Frame& frame, TimePoint now);

  /// Returns when to call it next. `now` itself means as soon as the senders have had the core for a moment.
  TimePoint work(TimePoint now);

  /// Whether the transport has been closed, and all is settled.
  [[nodiscard]] bool closed() const { return closed_; }

 private:
  using Key = std::pair<std::string_view, std::uint64_t>;  // The name is a view of the Peer's.
  using Conversations = std::map<Key, Conversation>;

  Conversation& conversation_with(const std::shared_ptr<Peer>& peer);
  void settle(Conversations::iterator ended);
  template <class Function>
  void for_each_reached_by(const Links::Link& link, const Function& function);
  [[nodiscard]] std::optional<Finder::Acquaintance> recall(const EnvId& wanted) const;
  void take_session_frame(LinkId link, const wire::SessionHeader& header, std::string_view envelopes);
  /// Each session that a key has opened holds a copy. Null at the limit.
  using Quota = std::shared_ptr<void>;
  Quota quota_for(std::string_view principal);

  void take_news_of_groups(LinkId broker, const wire::Frame& frame);
  void take_gap(LinkId broker, const wire::Gap& gap);
  void report(const detail::Gap& gap);
  void take_requests();
  void start_flush(std::shared_ptr<Pending> done);
  void advance_flushes();
  void touch(const Conversation& conversation);
  void pump_touched();
  [[nodiscard]] TimePoint soon() const;
  void tick();
  void check_registration();
  void advance_close();
  void close_now();

  std::shared_ptr<detail::Runtime> runtime_;
  std::shared_ptr<Doorbell> doorbell_;
  std::shared_ptr<Peers> peers_;
  Links links_;
  Finder finder_;
  Announcer announcer_{links_, runtime_->options(), runtime_->now()};
  PublisherLog publishers_;
  Conversations conversations_;
  Agenda<Conversation> agenda_;
  StringMap<Quota> quotas_;
  std::uint64_t last_token_ = 0;

  TimePoint now_;
  TimePoint next_tick_;
  TimePoint synced_;            // As the publisher was last told.
  bool links_changed_ = false;  // Since the last tick. Any session that is searching may care.
  Doorbell::Requests requests_;
  std::vector<std::shared_ptr<Peer>> touched_;

  /// Flushes that wait for aliases to be found, which is when the weak pointer expires.
  std::deque<std::pair<std::weak_ptr<void>, std::shared_ptr<Pending>>> flushes_;

  std::shared_ptr<Pending> registered_;
  TimePoint registration_began_;
  std::optional<Doorbell::Close> closing_;
  bool closed_ = false;
};

}  // namespace askbus::remote
