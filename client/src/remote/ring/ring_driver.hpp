#pragma once

#include <list>
#include <map>

#include "net/socket.hpp"
#include "remote/ring/ring_door.hpp"
#include "remote/ring/ring_link.hpp"
#include "remote/session/session_manager.hpp"

namespace askbus::detail {

/// An env's rings. It belongs to the poll loop.
class RingDriver final : public LinkDriver {
 public:
  /// Is shown the frames with envelopes, both ways.
  using Recorder = std::function<void(const wire::Frame&)>;

  RingDriver(net::EventLoop& loop, Recorder record) : loop_(loop), record_(std::move(record)) {}
  ~RingDriver() override { close(); }
  RingDriver(const RingDriver&) = delete;
  RingDriver& operator=(const RingDriver&) = delete;

  /// Before the first poll().
  void report_to(SessionManager& sessions) { sessions_ = &sessions; }

  // As in ShortcutDriver, but expect() throws too.
  std::uint64_t expect(const Ticket& ticket);
  void forget(const Ticket& ticket);
  LinkId join(const Ticket& ticket, std::uint64_t number);

  void hang_up(LinkId link) override;
  void send(LinkId link, const wire::Header& header, std::string_view payload) override;

  /// Gives each ring a turn at reading and writing. Not while the Poller is reading.
  void poll(TimePoint now);

  /// That descriptor has woken another than the Poller. Returns false if it is no ring's.
  bool answer_bell(int bell);

  /// Has the next frame of each ring wake somebody. Returns false if there is work already.
  [[nodiscard]] bool sleep();

  [[nodiscard]] bool is_busy(TimePoint now) const { return now - last_frame_ < std::chrono::milliseconds(1); }
  [[nodiscard]] bool empty() const { return links_.empty(); }
  void close();

 private:
  struct Entry {
    Entry(RingDoor::Arrival arrival, bool has_made_file, Ticket its_ticket)
        : link(std::move(arrival.socket), arrival.file, has_made_file), ticket(std::move(its_ticket)) {}

    RingLink link;
    Ticket ticket;
    bool is_up = false;
    bool is_over = false;  ///< It is closed at the next poll(), since a frame of it may be in hand.
    bool has_broken = false;
    std::optional<Error> fault;  ///< Found in sending, when nobody may be called back.
  };

  LinkId add(RingDoor::Arrival arrival, bool has_made_file, const Ticket& ticket);
  void admit_arrivals(TimePoint now);
  void come_up(LinkId id, Entry& entry, TimePoint now);
  void serve(LinkId id, Entry& entry, TimePoint now);
  void go_down(LinkId id, Entry& entry, const Error& why, bool on_purpose, TimePoint now);
  void unwatch(const Entry& entry);

  net::EventLoop& loop_;
  const Recorder record_;
  SessionManager* sessions_ = nullptr;
  std::list<RingDoor> doors_;
  std::map<LinkId, Entry> links_;
  TimePoint last_frame_;
  std::vector<char> frame_;  // The one in hand.
};

}  // namespace askbus::detail
