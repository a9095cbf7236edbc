#pragma once

#include <list>
#include <optional>

#include "flow/fair_queue.hpp"
#include "flow/link_window.hpp"
#include "wire/frame.hpp"

namespace askbus {

/// A session sends its frames again, and a tap counts what it missed. Nobody repeats the other kinds.
enum class Worth : std::uint8_t { repeatable, tapped, vital };

/// Where a frame waits for its link.
struct Lane {
  /// For the frames of an env's sessions, and for news of that env, which must not overtake them.
  static Lane of(std::string_view env, Worth worth = Worth::repeatable) {
    return {std::hash<std::string_view>()(env) | 1U, worth};
  }

  /// Nothing repeats a reset, and a quiet session would never miss it.
  static Lane of(std::string_view env, const wire::SessionHeader& header) {
    return of(env, header.has(wire::SessionHeader::reset) ? Worth::vital : Worth::repeatable);
  }

  /// For a frame that an env has written itself.
  static Lane to_receiver_of(const wire::Header& header) {
    const auto* const session = std::get_if<wire::SessionHeader>(&header);
    return session != nullptr ? of(session->to, *session) : Lane();
  }

  [[nodiscard]] bool is_control() const { return id == 0; }

  std::uint64_t id = 0;  ///< That of control frames, which go first.
  Worth worth = Worth::vital;
};

/// What waits to go on one link. Frames stay here, where they can be reordered, and not in the buffers below, where
/// they cannot. `Frame` has a size(), and can be made from a string_view. If it shrinks as it leaves, it has a
/// `size_as_sent`. It belongs to one thread.
///
/// Each `transmit(frame)` gives the frame to the socket, or leaves it and returns false if that is full.
template <class Frame>
class LinkQueue {
 public:
  /// For a far end with numbered pings. Without a window, only a full socket makes frames wait.
  void use_window() { window_.emplace(); }

  /// Returns false, and leaves the frame, if it must wait.
  template <class Transmit>
  bool send(Frame& frame, Lane lane, TimePoint now, const Transmit& transmit) {
    if (!control_.empty() || (!lane.is_control() && !(lanes_.empty() && has_room()))) return false;
    if (!pass(frame, now, transmit)) return false;
    ping_if_due(now, transmit);
    return true;
  }

  void push(Frame frame, Lane lane) {
    const std::size_t size = frame.size();
    Entry entry{std::move(frame), lane.worth, std::max(size, least_weight)};
    weight_of(entry.worth) += entry.weight;
    lane.is_control() ? control_.push_back(std::move(entry)) : lanes_.push(lane.id, size, std::move(entry));
  }

  /// Sends what may go.
  template <class Transmit>
  void drain(TimePoint now, const Transmit& transmit) {
    for (;;) {
      ping_if_due(now, transmit);
      if (!waits_for_socket()) return;
      Entry& next = control_.empty() ? lanes_.front() : control_.front();
      if (!pass(next.frame, now, transmit)) return;
      weight_of(next.worth) -= next.weight;
      control_.empty() ? lanes_.pop() : control_.pop_front();
    }
  }

  /// Call drain() after either. The second is for a link that is closing.
  void take_pong(const wire::Pong& pong, TimePoint now) {
    if (window_) window_->take_pong(pong.number, now);
  }
  void drop_window() { window_.reset(); }

  /// Drops all that is not vital, and tells `dropped` the worth of each.
  template <class Dropped>
  void shed(const Dropped& dropped) {
    lanes_.erase_if([&](const Entry& entry) {
      if (entry.worth != Worth::vital) dropped(entry.worth);
      return entry.worth != Worth::vital;
    });
    bytes_ = 0;
  }

  /// Whether something could go, if the socket took it.
  [[nodiscard]] bool waits_for_socket() const { return !control_.empty() || (!lanes_.empty() && has_room()); }

  [[nodiscard]] std::size_t frames() const { return control_.size() + lanes_.size(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }  ///< Of the frames that are not vital.
  [[nodiscard]] std::size_t vital_bytes() const { return vital_bytes_; }

 private:
  static constexpr std::size_t least_weight = 256;  ///< What it takes to keep a frame.

  struct Entry {
    Frame frame;
    Worth worth;
    std::size_t weight;
  };

  [[nodiscard]] bool has_room() const { return !window_ || window_->has_room(); }
  std::size_t& weight_of(Worth worth) { return worth == Worth::vital ? vital_bytes_ : bytes_; }

  template <class Transmit>
  bool pass(Frame& frame, TimePoint now, const Transmit& transmit) {
    std::size_t size = frame.size();
    if (!transmit(frame)) return false;
    if constexpr (requires { frame.size_as_sent; }) size = frame.size_as_sent;
    if (window_) window_->note_sent(size, now);
    return true;
  }

  template <class Transmit>
  void ping_if_due(TimePoint now, const Transmit& transmit) {
    if (!window_ || !window_->wants_ping()) return;
    Frame ping(wire::encode_frame(wire::Ping{window_->ping(now)}).view());
    if (!transmit(ping)) push(std::move(ping), {});
  }

  std::list<Entry> control_;
  FairQueue<Entry> lanes_;
  std::optional<LinkWindow> window_;
  std::size_t bytes_ = 0;
  std::size_t vital_bytes_ = 0;
};

}  // namespace askbus
