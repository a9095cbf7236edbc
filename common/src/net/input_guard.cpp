#include "net/input_guard.hpp"

#include <algorithm>

#include "net/tcp_info.hpp"

namespace askbus::net {
namespace {

/// For commands between frames, and for what is not known exactly.
constexpr std::uint64_t slack = mib;

/// libzmq's buffers and queues.
constexpr std::uint64_t memory_per_connection = 64 * kib;

}  // namespace

InputGuard::Source::~Source() {
  while (!ids_.empty()) guard_.forget(ids_.begin()->second);
}

void InputGuard::Source::connected(int descriptor) {
  disconnected(descriptor);
  const Id id = ids_[descriptor] = ++guard_.last_id_;
  guard_.connections_.emplace(id, Connection{.source = *this, .descriptor = descriptor, .intake = {}});
  guard_.by_descriptor_.emplace(descriptor, id);
  guard_.explained_ += memory_per_connection;
  guard_.activity_.add(descriptor);
}

void InputGuard::Source::disconnected(int descriptor) {
  if (const auto found = ids_.find(descriptor); found != ids_.end()) guard_.forget(found->second);
}

void InputGuard::Source::delivered(int descriptor, std::uint64_t bytes, bool ends_message) {
  const auto found = ids_.find(descriptor);
  if (found == ids_.end()) return;
  Intake& intake = guard_.connections_.at(found->second).intake;
  const bool is_first = !intake.has_delivered();
  const bool has_held = intake.held() > 0;
  intake.note_delivered(bytes, ends_message);
  if (is_first) guard_.sample(found->second);  // The peer awaits an answer, so all else that came was its handshake.
  if (has_held && ends_message) guard_.update(found->second);
}

void InputGuard::Source::greeted(int descriptor, std::uint64_t bytes) {
  const auto found = ids_.find(descriptor);
  if (found != ids_.end() && !guard_.connections_.at(found->second).intake.has_delivered())
    delivered(descriptor, bytes, true);
}

void InputGuard::Source::drained() {
  if (sampled_.empty()) return;
  for (const auto& [id, read] : std::exchange(sampled_, {})) {
    guard_.connections_.at(id).intake.note_drained(read);
    guard_.update(id);
  }
}

InputGuard::InputGuard(Poller& poller, const IoThread& io_thread, const Log& log)
    : poller_(poller), io_thread_(io_thread), log_(log), activity_(poller) {
  poller_.after_each_read([this] { after_round(); });
}

InputGuard::~InputGuard() { poller_.after_each_read({}); }

// Cutting reads monitors, whose handlers may read sockets. So it is done here, where no read is under way.
void InputGuard::after_round() {
  const TimePoint now = std::chrono::steady_clock::now();
  if (std::exchange(holdings_changed_, false) || now >= freed_by_) enforce(now);
  if (!activity_.is_due(now)) return;
  for (const int descriptor : activity_.take(now)) {
    const auto [first, last] = by_descriptor_.equal_range(descriptor);
    for (auto each = first; each != last; ++each) sample(each->second);
  }
  if (freed_by_ != never) activity_.keep_going();
}

// Whole messages that wait to be read are the Brake's to bound, so a sample counts only once they have been.
void InputGuard::sample(Id id) {
  auto& [source, descriptor, intake] = connections_.at(id);
  const std::optional<TcpCounts> counts = tcp_counts(descriptor);
  if (!counts) return;
  if (counts->unsent > 0) activity_.repeat(descriptor);
  explained_ += intake.note_received(counts->received);
  if (intake.is_accounted_for()) {
    source.sampled_.erase(id);
    intake.note_drained(counts->received);
    return update(id);
  }
  const std::uint64_t unread = std::min(counts->received, bytes_unread(descriptor));
  if (unread > 0) activity_.repeat(descriptor);
  source.sampled_[id] = counts->received - unread;
  source.setup_.revisit();
}

void InputGuard::update(Id id) {
  const auto& [source, descriptor, intake] = connections_.at(id);
  if (intake.held() == 0) return release(id);
  holdings_.set(id, intake.held());
  if (intake.unfinished() > source.setup_.max_frame_size + slack) long_messages_.push_back(id);
  const std::uint64_t opening = intake.has_delivered() ? intake.handshake() : intake.unfinished();
  if (source.setup_.peers_await_welcome && opening > slack) long_handshakes_.push_back(id);
  holdings_changed_ = true;
}

void InputGuard::release(Id id) {
  if (holdings_.erase(id) < Holdings::max_overhead / 8 || freed_by_ != never) return;
  freed_by_ = std::chrono::steady_clock::now() + 2 * ActivityWatch::interval;
  activity_.keep_going();
}

void InputGuard::forget(Id id) {
  release(id);
  const auto entry = connections_.extract(id);
  const int descriptor = entry.mapped().descriptor;
  entry.mapped().source.ids_.erase(descriptor);
  entry.mapped().source.sampled_.erase(id);
  const auto [first, last] = by_descriptor_.equal_range(descriptor);
  by_descriptor_.erase(std::find_if(first, last, [id](const auto& each) { return each.second == id; }));
  if (!by_descriptor_.contains(descriptor)) activity_.remove(descriptor);
}

void InputGuard::enforce(TimePoint now) {
  cut(std::exchange(long_handshakes_, {}), "it sent too much in its handshake, or before its welcome");
  cut(std::exchange(long_messages_, {}), "its unfinished message is longer than the largest frame");
  cut(holdings_.past_max_bytes(), "too many unfinished messages are held, and its own is among the largest");

  // Memory that was freed and is still resident would be blamed on those that are left, and would hide the next growth.
  if (freed_by_ != never) {
    if (now < freed_by_) return;
    freed_by_ = never;
    release_free_memory();
  }
  if (!holdings_.need_measuring()) return;
  cut(holdings_.past_max_overhead(MemoryUse::measure(io_thread_.id(), explained_)),
      "its unfinished message seems to be of many small parts, which take too much memory");
}

void InputGuard::cut(const std::vector<Id>& ids, std::string_view why) {
  for (const Id id : ids) {
    const auto found = connections_.find(id);
    if (found == connections_.end()) continue;
    const Connection connection = found->second;
    const std::string peer = peer_of(connection.descriptor);
    const auto still_there = [&] {
      connection.source.setup_.read_events();
      return connections_.contains(id);
    };
    // After a mere shutdown, libzmq would go on to read the megabytes that the kernel holds.
    if (!cutter_.cut(connection.descriptor, Cutter::How::reset, still_there)) continue;
    forget(id);

    // Any peer can cause this, so it is a warning only now and then.
    const std::string line = concat("cut the connection with ", peer, ": ", why);
    if (const TimePoint now = std::chrono::steady_clock::now(); now >= next_warning_) {
      next_warning_ = now + std::chrono::seconds(1);
      log_.warning(line);
    } else {
      log_.debug(line);
    }
  }
}

}  // namespace askbus::net
