#include "remote/outbound/peer.hpp"

#include <limits>

#include "ask/runtime.hpp"
#include "exec/prompt_send.hpp"
#include "remote/outbound/resolve_queue.hpp"

namespace askbus::detail {
namespace {

constexpr std::size_t most_pause_bytes = 16 * mib;

double fraction(std::uint64_t percent) { return static_cast<double>(percent) / 100; }

Importance importance_of(const wire::Envelope& envelope) {
  if (envelope.kind == wire::Kind::ask) return Importance::ask;
  return envelope.kind == wire::Kind::watch && envelope.type.empty() ? Importance::none : Importance::mail;
}

}  // namespace

Peer::Peer(std::shared_ptr<Runtime> runtime, std::shared_ptr<CommandQueue> commands,
           std::shared_ptr<ResolveQueue> queue, std::shared_ptr<SharedOutbox> shared, std::string name,
           std::uint64_t incarnation)
    : runtime_(std::move(runtime)),
      commands_(std::move(commands)),
      queue_(std::move(queue)),
      shared_(std::move(shared)),
      name_(std::move(name)),
      incarnation_(incarnation),
      limit_(outbox_, runtime_->options().hard_limit, runtime_->counters().outbox_bytes) {}

EnvId Peer::id() const {
  const std::scoped_lock lock(mutex_);
  return {.name = name_, .incarnation = incarnation_, .address = address_};
}

void Peer::learn_address(std::string_view address) {
  const std::scoped_lock lock(mutex_);
  if (!address.empty()) address_ = address;
}

// Makes sure that the poll loop will look, has `append` do its work, and releases the lock.
template <class Append>
bool Peer::enqueue(std::unique_lock<SpinLock>& lock, const Append& append, bool is_loop_awake) {
  const bool wakes = !loop_knows_;
  if (wakes && !commands_->add(&CommandQueue::Requests::peers, shared_from_this())) return false;
  const std::uint64_t frames = outbox_.frames_started();
  append();
  if (!wakes && outbox_.frames_started() != frames && is_near_.get()) PromptSend::note_full_frame();
  loop_knows_ = !outbox_.empty();
  limit_.note_growth();
  if (limit_.is_full()) note_limit();
  lock.unlock();
  if (wakes && !is_loop_awake) commands_->wake();
  return true;
}

PostResult Peer::post(wire::Envelope& envelope, const std::shared_ptr<Pending>& pending, bool past_hard_limit,
                      const Streams* streams) {
  PostResult posted;
  if (streams != nullptr) envelope.streams = {commands_->next_ids(streams->size()), streams->size()};
  if (pending) envelope.id = commands_->next_id();
  std::optional<Batch> framed = Outbox::frame_if_large(envelope, importance_of(envelope));
  std::unique_lock lock = lock_in_order();
  const auto paused = pauses_.empty() ? pauses_.end() : pauses_.find(envelope.route.target);
  PausedTarget* const pause = paused == pauses_.end() ? nullptr : &paused->second;
  if (!past_hard_limit && at_hard_limit(pause, envelope)) {
    const QueueLimit& hard = runtime_->options().hard_limit;
    return {.refusal = Error(ErrorCode::overloaded,
                             concat("the messages and unanswered asks on their way to it are at the limit of ",
                                    hard.messages, " or ", format_size(hard.bytes), " (hard_limit)"))};
  }
  if (streams != nullptr) posted.refusal = exports_.refusal(streams->size(), name_);
  if (posted.refusal) return posted;

  const bool taken = enqueue(lock, [&] {
    if (pending && !pending->depart(*this, envelope.id)) return void(posted.refusal = *pending->cause());
    outbox_.append(envelope, importance_of(envelope), framed ? &*framed : nullptr);
    if (pending) outbox_.add_pending(envelope.id, pending);
    if (envelope.kind <= wire::Kind::ask && !envelope.is_for_service && envelope.route.target.starts_with("/user"))
      ++queue_->messages;
    if (streams != nullptr) exports_.add(way_for(envelope), *streams);
    posted.crowded = pause != nullptr || limit_.is_full_for(envelope.route.target);
    if (pause == nullptr) return;
    ++pause->count;
    pause->bytes += envelope.body.size();
  });
  if (!taken) posted.refusal = runtime_->shutdown_error();
  return posted;
}

bool Peer::post_in_session(std::uint64_t session, wire::Envelope& envelope, Importance importance,
                           bool past_hard_limit) {
  // The notice itself must get through, and the session ends at twice this.
  if (!envelope.returned.empty() && backlog() >= backlog_limit(runtime_->options())) envelope.returned = {};
  std::optional<Batch> framed = Outbox::frame_if_large(envelope, importance);
  std::unique_lock lock = lock_in_order();
  if (session != session_) return true;
  if (!past_hard_limit && at_hard_limit(nullptr, envelope)) return false;
  enqueue(lock, [&] { outbox_.append(envelope, importance, framed ? &*framed : nullptr); });
  return true;
}

void Peer::post_shared(std::uint64_t session, Batch batch, bool is_cut_short) {
  std::unique_lock lock(mutex_);
  if (session == session_) enqueue(lock, [&] { outbox_.append_shared(std::move(batch), is_cut_short); }, true);
}

void Peer::reply_with_streams(std::uint64_t session, wire::Envelope& envelope, const Streams& streams) {
  join_env(&streams, runtime_);
  envelope.streams = {commands_->next_ids(streams.size()), streams.size()};
  std::optional<Batch> framed = Outbox::frame_if_large(envelope, Importance::mail);
  ExportedStreams::Exports added;
  std::unique_lock lock = lock_in_order();
  if (session != session_) return;
  if (const auto why = exports_.refusal(streams.size(), name_)) throw Error(*why);
  if (at_hard_limit(nullptr, envelope)) throw outbox_is_full();
  const bool taken = enqueue(lock, [&] {
    outbox_.append(envelope, Importance::mail, framed ? &*framed : nullptr);
    added = exports_.add(way_for(envelope), streams);
  });
  if (!taken) return;
  for (const auto& each : added) each->allow(wire::first_credit);
}

bool Peer::post_for_stream(std::uint64_t session, wire::Envelope& envelope) {
  const Importance importance = wire::is_from_writer(envelope.kind) ? Importance::mail : Importance::none;
  std::optional<Batch> framed = Outbox::frame_if_large(envelope, importance);
  bool has_room = true;
  std::unique_lock lock = lock_in_order();
  if (session != session_) return true;
  enqueue(lock, [&] {
    outbox_.append(envelope, importance, framed ? &*framed : nullptr);
    has_room = !limit_.is_full_for(envelope.flow);
  });
  return has_room;
}

void Peer::tell_when_room_for(FlowId flow, const std::shared_ptr<Pending>& waiter, bool goes_first) {
  if (const std::scoped_lock lock(mutex_); goes_first ? is_overfull() : limit_.is_full_for(flow))
    return (goes_first ? first_waiters_ : window_waiters_).add(waiter);
  waiter->reply({});
}

std::shared_ptr<StreamExport> Peer::take_export(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  return exports_.take(id);
}

std::shared_ptr<StreamExport> Peer::find_export(std::uint64_t id) const {
  const std::scoped_lock lock(mutex_);
  return exports_.find(id);
}

void Peer::refuse_streams() {
  std::unique_lock lock(mutex_);
  exports_.peer_takes_them = false;
  const ExportedStreams::Exports offered = exports_.take_all();
  lock.unlock();
  if (!offered.empty())
    runtime_->log().warning("a message is incomplete: ", ExportedStreams::lacks_streams(name_).what());
  for (const auto& each : offered) each->release();
}

StreamExport::Way Peer::way_for(const wire::Envelope& envelope) {
  return {runtime_, shared_from_this(), session_, envelope.streams.first, envelope.flow};
}

std::uint64_t Peer::listen(std::weak_ptr<Channel::Listener> listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
  new_listener_ = true;
  return session_;
}

void Peer::give_up(std::uint64_t id, ErrorCode why) {
  std::shared_ptr<Pending> ask;  // Outlives the lock.
  std::unique_lock lock(mutex_);
  ask = outbox_.take_pending(id);
  wire::Envelope cancel{.kind = wire::Kind::cancel, .id = id, .type = to_string(why)};
  if (ask) enqueue(lock, [&] { outbox_.append(cancel, Importance::none); });
}

void Peer::call_attention() { commands_->add_and_wake(&CommandQueue::Requests::peers, shared_from_this()); }

bool Peer::has_room(std::string_view path) const {
  if (has_room_for_all()) return true;
  const std::scoped_lock lock(mutex_);
  return !is_full_for(path) && find_pause(path) == nullptr;
}

Pressure Peer::pressure(std::string_view path) const {
  const std::scoped_lock lock(mutex_);
  const QueueLimit& hard = runtime_->options().hard_limit;
  Pressure pressure{.hard_load = at_hard_limit(find_pause(path), {.route = {path}}) ? 1.0 : 0.0, .progress = progress_};
  if (const PausedTarget* pause = find_pause(path)) {
    pressure = {.load = fraction(pause->load.percent),
                .hard_load = std::max({pressure.hard_load, fraction(pause->load.hard_percent),
                                       fraction_of(hard, pause->count, pause->bytes)}),
                .progress = pause->load.progress,
                .awaiting = pause->load.awaiting != 0};
  }
  // A window opens whatever endpoints do, so waiting for one is never part of a cycle, and earns no overdraft.
  if (is_full_for(path)) {
    pressure.load = std::numeric_limits<double>::infinity();
    pressure.awaiting = false;
  }
  return pressure;
}

void Peer::tell_when_room(std::string_view path, const std::shared_ptr<Pending>& waiter) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto pause = pauses_.find(path); pause != pauses_.end()) return pause->second.waiters.add(waiter);
    if (is_full_for(path)) return window_waiters_.add(waiter);
  }
  waiter->reply({});
}

std::string Peer::trouble() const {
  const std::scoped_lock lock(mutex_);
  return trouble_;
}

std::uint64_t Peer::session() const {
  const std::scoped_lock lock(mutex_);
  return session_;
}

std::pair<std::uint64_t, std::uint64_t> Peer::frames_taken_and_started() const {
  const std::scoped_lock lock(mutex_);
  return {outbox_.frames_taken(), outbox_.frames_started()};
}

bool Peer::has_frames() const {
  const std::scoped_lock lock(mutex_);
  return !outbox_.empty();
}

std::size_t Peer::backlog() const {
  const std::scoped_lock lock(mutex_);
  return outbox_.backlog();
}

bool Peer::has_mail(Importance in_flight) const {
  const std::scoped_lock lock(mutex_);
  const Importance importance = std::max(in_flight, outbox_.importance());
  return importance == Importance::mail || (importance == Importance::ask && outbox_.unanswered() > 0);
}

std::shared_ptr<Channel::Listener> Peer::listener() const {
  const std::scoped_lock lock(mutex_);
  return listener_.lock();
}

void Peer::report(const Receipts& accepted) {
  if (accepted.numbered == 0 && accepted.ids.empty() && !new_listener_) return;
  std::unique_lock lock(mutex_);
  const bool is_new = new_listener_.exchange(false);
  const auto listener = listener_.lock();
  std::vector<std::shared_ptr<Pending>> receipts;
  for (const std::uint64_t id : accepted.ids) {
    if (auto receipt = outbox_.take_pending(id)) receipts.push_back(std::move(receipt));
  }
  lock.unlock();
  wake_all(receipts);
  if (listener && is_new) listener->opened();
  if (listener && accepted.numbered != 0) listener->accepted(accepted.numbered);
}

std::optional<Batch> Peer::take_frame(TimePoint now, bool& filling) {
  const std::scoped_lock lock(mutex_);
  filling = outbox_.is_filling(now);
  if (filling) return std::nullopt;
  std::optional<Batch> batch = outbox_.take();
  loop_knows_ = !outbox_.empty();
  return batch;
}

std::shared_ptr<Pending> Peer::take_ask(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  return outbox_.take_pending(id);
}

void Peer::note_acknowledged(std::size_t wanted) {
  std::unique_lock lock(mutex_);
  outbox_.note_acknowledged();
  ++progress_;
  limit_.set_wanted(wanted);
  limit_.review();
  note_limit();
  if ((window_waiters_.empty() && first_waiters_.empty()) || !limit_.has_drained()) return;
  const auto waiters = take_window_waiters();
  lock.unlock();
  wake_all(waiters);
}

void Peer::set_congestion(Congestion congestion) {
  std::unique_lock lock(mutex_);
  if (!limit_.set_congestion(std::move(congestion)) || window_waiters_.empty()) return;
  const auto waiters = take_window_waiters();
  lock.unlock();
  wake_all(waiters);
}

void Peer::note_limit() {
  known_limit_.set(limit_.bytes());
  if (const bool full = limit_.is_full(); window_full_ != full) window_full_ = full;
  if (const bool overfull = limit_.is_overfull(); is_overfull_ != overfull) is_overfull_ = overfull;
}

std::vector<std::shared_ptr<Pending>> Peer::take_window_waiters() {
  std::vector<std::shared_ptr<Pending>> waiters = first_waiters_.take();
  std::ranges::move(window_waiters_.take(), std::back_inserter(waiters));
  return waiters;
}

void Peer::set_trouble(std::string trouble) {
  const std::scoped_lock lock(mutex_);
  trouble_ = std::move(trouble);
}

void Peer::pause(std::string_view path, const wire::Load& load) {
  const std::scoped_lock lock(mutex_);
  if (!pauses_.contains(path)) {
    if (pause_bytes_ >= most_pause_bytes) return;  // Its inboxes will refuse what they cannot hold.
    pause_bytes_ += sizeof(PausedTarget) + path.size();
  }
  PausedTarget& pause = pauses_[std::string(path)];
  pause.load = load;
  // An endpoint can stay full for ever and still be working. Of what this env has posted, no more is left than the
  // inbox holds and the outbox has yet to deliver.
  const double held = fraction(load.hard_percent) + fraction(1);  // It was rounded down.
  const auto cap = [held](std::size_t& posted, std::size_t limit, std::size_t on_the_way) {
    const double most = (held * static_cast<double>(limit)) + static_cast<double>(on_the_way);
    if (most < static_cast<double>(posted)) posted = static_cast<std::size_t>(most);
  };
  cap(pause.count, runtime_->options().hard_limit.messages, outbox_.count());
  cap(pause.bytes, runtime_->options().hard_limit.bytes, outbox_.bytes());
  any_paused_ = true;
}

void Peer::resume(std::string_view path) {
  std::unique_lock lock(mutex_);
  const auto pause = pauses_.find(path);
  if (pause == pauses_.end()) return;
  const auto waiters = pause->second.waiters.take();
  pause_bytes_ -= sizeof(PausedTarget) + path.size();
  pauses_.erase(pause);
  any_paused_ = !pauses_.empty();
  ++progress_;
  lock.unlock();
  wake_all(waiters);
}

Peer::Leftovers Peer::end_session() {
  std::unique_lock lock(mutex_);
  Leftovers remains{.asks = outbox_.take_all_pending(),
                    .streams = exports_.take_all(),
                    .listener = std::exchange(listener_, {}).lock()};

  while (auto batch = outbox_.take()) remains.unsent.push_back(std::move(*batch));
  outbox_.note_acknowledged();
  limit_.set_congestion({});
  limit_.set_wanted(OutboxLimit::least);
  limit_.review();
  note_limit();
  ++session_;
  loop_knows_ = false;
  any_paused_ = false;
  pause_bytes_ = 0;
  trouble_.clear();
  auto waiters = take_window_waiters();
  for (auto& [path, pause] : std::exchange(pauses_, {}))
    std::ranges::move(pause.waiters.take(), std::back_inserter(waiters));
  lock.unlock();
  wake_all(waiters);
  return remains;
}

bool Peer::at_hard_limit(const PausedTarget* pause, const wire::Envelope& envelope) const {
  const QueueLimit& hard = runtime_->options().hard_limit;
  // A thread that keeps to the window must never meet the hard limit by that alone. It can pass the window by the
  // frames that the poll loop has in hand, which count nowhere for a moment.
  const bool backed_up = outbox_.bytes() > wire::usual_window + (4 * wire::full_frame) &&
                         (outbox_.count() >= hard.messages || outbox_.bytes() >= hard.bytes);
  return outbox_.unanswered() >= hard.messages ||
         (backed_up && !limit_.lets_pass(is_answer(envelope) ? envelope.flow : flow_to(envelope.route.target))) ||
         (pause != nullptr && (pause->count >= hard.messages || pause->bytes >= hard.bytes));
}

const Peer::PausedTarget* Peer::find_pause(std::string_view path) const {
  const auto found = pauses_.find(path);
  return found == pauses_.end() ? nullptr : &found->second;
}

}  // namespace askbus::detail
