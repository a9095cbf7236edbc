#pragma once

#include <askbus/responder.hpp>

#include "actor/cell.hpp"
#include "exec/gate.hpp"

namespace askbus::detail {

/// Lets an endpoint that drains finish what it has taken when it, or an ancestor, is stopped in good order.
/// It goes on past its pill until its Responders have answered. Only its endpoint's turn calls it.
class Drain {
 public:
  explicit Drain(Cell& cell) : cell_(cell) {}

  /// The share of shutdown_timeout that mail and Responders get.
  static Duration usual_limit(const EnvOptions& options) { return options.shutdown_timeout / 10 * 6; }

  void track(const std::shared_ptr<DeferredReply>& responder) { responders_.add(responder); }

  /// It may last as long as `request` waits for the end, or for usual_limit() if that is null. The longest counts.
  void allow(const std::shared_ptr<ReplyChannel>& request);

  /// A pill has had its turn. The endpoint is poisoned once no Responder is awaited, or the time is up.
  void begin();
  [[nodiscard]] bool turns_asks_away() const { return stage_ != Stage::serving; }

  /// Stops those below the endpoint that drain, in good order. Returns whether they have ended, or the time is up.
  bool stop_descendants();

  /// Whether any Responder is still awaited.
  bool owes_answers();

  /// Holds the gate until no Responder is awaited.
  void hold_until_answered(Gate::Holder gate);

  /// Something that it waits for may have happened.
  void review();

  /// The endpoint has ended.
  void end();

 private:
  enum class Stage : std::uint8_t { serving, responders, handlers, descendants, over };

  [[nodiscard]] bool has_time() const;
  void review_later();

  Cell& cell_;
  Stage stage_ = Stage::serving;
  WeakList<DeferredReply> responders_;
  std::vector<std::weak_ptr<DeferredReply>> unanswered_;  // Those taken from `responders_`, to be ticked off.
  TimePoint deadline_ = TimePoint::min();
  WeakList<ReplyChannel> requests_;  // Those with no deadline that is known here.
  std::vector<std::shared_ptr<Pending>> descendants_ended_;
  std::vector<Gate::Holder> gates_;
  std::shared_ptr<Pending> timer_;
};

}  // namespace askbus::detail
