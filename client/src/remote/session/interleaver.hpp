#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "remote/outbound/flows.hpp"
#include "remote/session/piece_cutter.hpp"

namespace askbus::detail {

/// Takes the outbox's frames when they are larger than the path should carry at once. It sorts their envelopes into
/// flows, and makes new frames from each flow in turn, so that a large message or a flood holds up only its own.
/// It belongs to the poll loop.
class Interleaver {
 public:
  /// What it holds counts as in flight.
  explicit Interleaver(InFlight& in_flight) : in_flight_(in_flight) {}

  [[nodiscard]] bool empty() const { return flows_.empty(); }

  /// Each change of target or sender costs it more than the message, so the rest of such a backlog stays in the outbox.
  [[nodiscard]] bool is_full() const { return frame_of_.size() >= 16'384; }

  /// `number` counts the outbox's frames.
  void add(Batch batch, std::uint64_t number);

  /// A frame of about `size`, unless all that is here must wait. Without `may_cut`, a larger envelope goes whole.
  std::optional<Batch> take(std::size_t size, bool may_cut);

  /// Stops or restarts the pieces of one message.
  void hold(std::uint64_t id, bool holds);
  std::uint64_t new_piece_id() { return ++last_piece_id_; }

  /// The number of the oldest frame of the outbox that has not all gone.
  [[nodiscard]] std::optional<std::uint64_t> oldest_frame() const;

  [[nodiscard]] Importance importance() const;
  [[nodiscard]] Congestion congestion(std::size_t threshold) const;

  /// Whether an envelope that is here is at least a full frame.
  [[nodiscard]] bool has_large() const { return large_ > 0; }

  /// In the order in which they were posted.
  std::vector<Batch> take_all();

 private:
  /// Neighbours in one frame of the outbox, with one sender and one flow.
  struct Run {
    std::shared_ptr<const Batch> frame;
    wire::EnvelopeReader first;  ///< Of those that are left.
    std::size_t count = 0;
    std::uint64_t serial = 0;
    std::optional<std::uint64_t> sender = {};  ///< For sends and asks.
    bool goes_last = false;
  };

  struct Flow {
    std::list<Run> runs;
    std::size_t bytes = 0;
    std::optional<PieceCutter> cutter;  ///< Of the first envelope.
    bool held = false;

    // The asks that have been in it have ids in this range.
    std::uint64_t lowest_ask = -1;
    std::uint64_t highest_ask = 0;
  };

  /// Where an envelope must wait.
  struct Place {
    FlowId flow = 0;
    bool goes_last = false;
    std::optional<std::uint64_t> sender = {};
    bool operator==(const Place&) const = default;
  };

  Place place_of(const wire::Envelope& envelope, FlowId of_answers);
  [[nodiscard]] bool may_hold_ask(std::uint64_t id) const;
  Flow& start_run(const Place& place, Run run, std::uint64_t number);
  [[nodiscard]] bool may_go(FlowId id, const Flow& flow) const;
  void fill(Batch& frame, FlowId id, Flow& flow, std::size_t size);
  void start_cutting(Flow& flow);
  Batch next_piece(FlowId id, Flow& flow, std::size_t size);
  void step(FlowId id, Flow& flow, std::size_t bytes);
  void count_out(Flow& flow, std::size_t bytes);

  InFlight& in_flight_;
  std::unordered_map<FlowId, Flow> flows_;
  std::list<FlowId> turns_;
  std::map<std::uint64_t, std::uint64_t> frame_of_;  // Each run's, by its serial.

  // Nobody here knows who subscribes, so a sender's publications and its other mail do not pass each other.
  std::set<std::tuple<std::uint64_t, bool, std::uint64_t>> by_sender_;  // With whether it publishes, and the serial.

  std::set<std::string, std::less<>> patterns_;  // Of targets that may be here: what comes before the first wildcard.
  std::uint64_t last_with_pattern_ = 0;          // A serial.
  std::uint64_t last_serial_ = 0;
  std::uint64_t last_piece_id_ = 0;
  std::size_t cutting_ = 0;
  std::size_t large_ = 0;
};

}  // namespace askbus::detail
