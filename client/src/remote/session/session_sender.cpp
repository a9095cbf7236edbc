#include "remote/session/session_sender.hpp"

#include "ask/runtime.hpp"
#include "remote/outbound/resolve_queue.hpp"

namespace askbus::detail {
namespace {

/// Every route passes a frame of this size, whatever its limit on messages.
constexpr std::size_t largest_frame = 2 * wire::full_frame;
static_assert(largest_frame <= wire::Copy::longest);

/// Whether its id is that of an ask, a watch or a receipt.
bool has_pending(const wire::Envelope& envelope) {
  return has_receipt(envelope) || envelope.kind == wire::Kind::ask || envelope.kind == wire::Kind::watch;
}

}  // namespace

std::size_t SessionSender::pump(TimePoint now) {
  filling_ = false;
  flush_control(now);
  if (session_.may_send()) tell_peer();  // First, since it may raise the ceiling.
  std::size_t envelopes = 0;
  for (bool moved = true; moved;) {
    const std::size_t taken = wants_more() ? take_from_outbox(now) : 0;
    envelopes += taken;
    moved = taken > 0;
    if (moved || interleaver_.empty() || !session_.has_room()) continue;
    if (std::optional<Batch> frame = interleaver_.take(frame_size(), session_.peer_has(wire::pieces))) {
      session_.send(std::move(*frame), now);
      flusher_.note_posted();
      moved = true;
    }
  }
  if (session_.is_open()) tell_peer();

  return envelopes;
}

// On a fast path, order of arrival is good enough and costs nothing, so the interleaver is left to run dry.
bool SessionSender::wants_more() const {
  if (interleaver_.empty()) return session_.has_room();
  return session_.may_send() && !interleaver_.is_full() && (frame_size() < largest_frame || interleaver_.has_large());
}

std::size_t SessionSender::take_from_outbox(TimePoint now) {
  std::optional<Batch> batch = peer_.take_frame(now, filling_);
  if (!batch) return 0;
  const std::size_t count = batch->count;
  ++frames_taken_;
  if (refuse_if_oversized(*batch, now)) {
    told_acknowledged_.reset();  // It has left the outbox, and will never be in flight.
  } else if (interleaver_.empty() && batch->size() <= frame_size()) {
    session_.send(std::move(*batch), now);
  } else {
    interleaver_.add(std::move(*batch), frames_taken_);
  }
  flusher_.note_posted();
  return count;
}

void SessionSender::tell_peer() {
  if (std::exchange(told_acknowledged_, session_.acknowledged()) != session_.acknowledged())
    peer_.note_acknowledged(wanted_bytes());
  session_.set_ceiling(peer_.limit());
  if (std::exchange(told_congestion_, !interleaver_.empty()) || told_congestion_)
    peer_.set_congestion(interleaver_.congestion(OutboxLimit::threshold_of(peer_.limit())));
}

void SessionSender::send_control(wire::Envelope envelope, TimePoint now) {
  if (!envelope.returned.empty() && (envelope.load() > largest_body() + wire::full_frame ||
                                     session_.unacknowledged_bytes() >= backlog_limit(peer_.runtime().options()))) {
    envelope.returned = {};  // The notice itself must get through.
  }
  if (control_.count > 0 && control_.size() + envelope.returned.size() >= wire::full_frame && session_.is_open())
    send_now(std::exchange(control_, {}), now, true);
  control_.add(envelope, envelope.kind == wire::Kind::invitation ? Importance::none : Importance::mail);
}

void SessionSender::flush_control(TimePoint now) {
  if (control_.count > 0 && session_.is_open()) send_now(std::exchange(control_, {}), now, false);
}

// Nothing of this session can pass these pieces, but the other sessions on its links can.
void SessionSender::send_now(Batch batch, TimePoint now, bool more_follows) {
  if (batch.size() <= frame_size() || !session_.peer_has(wire::pieces))
    return session_.send(std::move(batch), now, more_follows);
  PieceCutter cutter(std::make_shared<const Batch>(std::move(batch)), interleaver_.new_piece_id());
  while (cutter.left() > 0) {
    Batch piece = cutter.next(std::max(frame_size(), 16 * kib));
    session_.send(std::move(piece), now, more_follows || cutter.left() > 0);
  }
}

bool SessionSender::refuse_if_oversized(Batch& batch, TimePoint now) {
  if (batch.size() <= largest_batch(0) || batch.size() <= largest_batch(largest_body())) return false;
  const std::size_t limit = largest_body();
  const std::string whose =
      limit == session_.peer_max_message_size() ? concat("env ", quote(peer_.name())) : "the broker";
  const Error why(ErrorCode::too_large,
                  concat("the body is over the limit of ", format_size(limit), " of ", whose, " (max_message_size)"));
  for (wire::EnvelopeReader envelope(batch.view()); envelope.next();) {
    for (std::uint64_t index = 0; index < envelope->streams.count; ++index) {
      if (const auto stream = peer_.take_export(envelope->streams.first + index)) stream->release();
    }
    if (envelope->kind == wire::Kind::item) {
      batch = end_in_place_of(*envelope, batch.marks.front().flow, why);
      return false;
    }
    if (envelope->kind == wire::Kind::reply) {
      const wire::Buffer failure =
          wire::encode_failure(why.reworded(concat("its reply could not be sent: ", why.what()), true));
      send_control({.kind = wire::Kind::error, .id = envelope->id, .body = failure.view()}, now);
    } else if (!envelope->returned.empty()) {
      send_control(*envelope, now);
    } else if (is_numbered(*envelope)) {
      if (const auto listener = peer_.listener()) listener->refused(envelope->id, why);
    } else {
      const auto ask = has_pending(*envelope) ? peer_.take_ask(envelope->id) : nullptr;
      give_up_on(peer_.runtime(), peer_.id(), *envelope, ask.get(), why);
    }
  }
  flush_control(now);
  return true;
}

// So that it stays behind the items before it.
Batch SessionSender::end_in_place_of(const wire::Envelope& item, FlowId flow, const Error& why) const {
  if (const auto stream = peer_.take_export(item.id)) stream->release();
  const wire::Buffer failure =
      wire::encode_failure(why.reworded(concat("an item could not be sent: ", why.what()), true));
  Batch end;
  end.add({.kind = wire::Kind::end, .id = item.id, .type = wire::failed_end, .body = failure.view(), .flow = flow});
  return end;
}

void SessionSender::settle(const Error& why, std::optional<TimePoint> heard) {
  const Error did_not_run = why.reworded(why.what(), false);
  const std::vector<Batch> unacknowledged = session_.take_unacknowledged();
  const std::vector<Batch> interleaved = interleaver_.take_all();
  Peer::Leftovers leftovers = peer_.end_session();
  std::uint64_t last_in_doubt = 0;
  for (const Batch& batch : unacknowledged) {
    if (why.may_have_run()) last_in_doubt = std::max(last_in_doubt, batch.receipts.numbered);
    give_up(batch.whole ? *batch.whole : batch, leftovers.asks, why);
  }
  for (const Batch& batch : interleaved) give_up(batch, leftovers.asks, did_not_run);
  for (const Batch& batch : leftovers.unsent) give_up(batch, leftovers.asks, did_not_run);
  for (const auto& [id, ask] : leftovers.asks) ask->fail(why.reworded(why.what(), true));
  for (const auto& stream : leftovers.streams) stream->release();
  if (!leftovers.listener) return;
  leftovers.listener->ended({.why = did_not_run,
                             .said_goodbye = session_.peer_has_left(),
                             .last_that_may_have_run = last_in_doubt,
                             .heard = heard});
}

void SessionSender::give_up(const Batch& batch, Outbox::Asks& asks, const Error& why) const {
  const EnvId env = peer_.id();
  const wire::Buffer joined =
      batch.shared.empty() ? wire::Buffer() : wire::join(batch.bytes.view(), batch.shared.bytes);
  for (wire::EnvelopeReader envelope(joined.empty() ? batch.bytes.view() : joined.view()); envelope.next();) {
    const auto ask = has_pending(*envelope) ? asks.extract(envelope->id) : Outbox::Asks::node_type();
    give_up_on(peer_.runtime(), env, *envelope, ask ? ask.mapped().get() : nullptr, why);
  }
}

// Other mail waits for one frame at most, and a window holds a few.
std::size_t SessionSender::frame_size() const {
  return std::clamp(session_.path().size() / 3, Window::smallest, largest_frame);
}

std::size_t SessionSender::largest_body() const {
  const Link* const link = session_.route() ? links_.find(*session_.route()) : nullptr;
  const std::size_t limit = session_.peer_max_message_size();
  return link == nullptr ? limit : std::min(limit, link->far_end.max_message_size);
}

// What the path carries in a moment, and on a long one enough to keep the window full while senders wake.
std::size_t SessionSender::wanted_bytes() const {
  constexpr std::chrono::duration<double> moment = std::chrono::milliseconds(250);
  const std::size_t window = session_.path().size();
  // The peer may refuse what is past two windows. One without pieces knows only of the usual size.
  if (window > wire::usual_window && session_.peer_has(wire::pieces))
    return window + std::min(wire::usual_window, window / 2);
  const Duration round_trip = session_.path().round_trip();
  const double windows = round_trip == Duration() ? 1 : std::max(moment / round_trip, 2.0);
  return static_cast<std::size_t>(std::min<double>(windows * static_cast<double>(window), wire::usual_window));
}

}  // namespace askbus::detail
