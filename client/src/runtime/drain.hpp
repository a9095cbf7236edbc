#pragma once

#include <askbus/responder.hpp>

#include "runtime/recipient.hpp"

namespace askbus::detail {

/// Lets the members of services finish what they have taken when they, or an ancestor, are stopped in good order.
/// A member goes on past its pill until its Responders have answered. Only its endpoint's turn calls it.
class Drain {
 public:
  explicit Drain(Cell& cell) : cell_(cell) {}

  /// The share of shutdown_timeout that mail and Responders get.
  static Duration usual_limit(const EnvOptions& options) { return options.shutdown_timeout / 10 * 6; }

  void track(const std::shared_ptr<DeferredReply>& responder) { responders_.add(responder); }

  /// It may last as long as `request` waits for the end, or for usual_limit() if that is null. The longest counts.
  void allow(const std::shared_ptr<Asker>& request);

  /// A pill has had its turn. The endpoint is poisoned once no Responder is awaited, or the time is up.
  void begin();
  [[nodiscard]] bool turns_asks_away() const { return stage_ != Stage::serving; }

  /// Stops the members below the endpoint in good order. Returns whether they have ended, or the time is up.
  bool stop_members_below();

  /// Keeps `token` until no Responder is awaited.
  void keep_until_answered(std::shared_ptr<void> token);

  /// Something that it waits for may have happened.
  void review();

  /// The endpoint has ended.
  void end();

 private:
  enum class Stage : std::uint8_t { serving, responders, handlers, members_below, over };

  bool owes_answers();
  [[nodiscard]] bool has_time() const;
  void review_later();

  Cell& cell_;
  Stage stage_ = Stage::serving;
  WeakList<DeferredReply> responders_;
  std::vector<std::weak_ptr<DeferredReply>> unanswered_;  // Those taken from `responders_`, to be ticked off.
  TimePoint deadline_ = TimePoint::min();
  WeakList<Asker> requests_;  // Those with no deadline that is known here.
  std::vector<std::shared_ptr<Pending>> members_ended_;
  std::vector<std::shared_ptr<void>> tokens_;
  std::shared_ptr<Pending> timer_;
};

}  // namespace askbus::detail
