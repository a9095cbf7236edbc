#include "actor/activity.hpp"

namespace askbus::detail {
namespace {

constexpr std::string_view raw_message = "a raw message";

}  // namespace

void Activity::begin_raw(std::string_view type, TimePoint now) {
  if (Notes& mine = notes(); mine.raw_type != type) {
    const std::scoped_lock lock(mine.mutex);
    mine.raw_type = type;
  }
  begin(raw_message, now);
}

void Activity::set(Slot slot, std::string_view what, TimePoint since, const Pending* awaited) {
  const std::scoped_lock lock(notes().mutex);
  Wait& wait = notes_->waits.at(static_cast<std::size_t>(slot));
  wait.what = what;
  wait.since = since;
  wait.awaited = awaited;
}

void Activity::clear(Slot slot) { set(slot, {}, {}, nullptr); }

std::vector<Inspection::Work> Activity::work(TimePoint now) const {
  const auto age = [now](TimePoint since) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(std::max(now - since, Duration()));
  };
  std::vector<Inspection::Work> found;
  const std::string_view* const doing = doing_.load(std::memory_order_acquire);
  if (doing != nullptr) found.push_back({.what = std::string(*doing), .age = age(since_.get())});
  if (!has_notes_) return found;

  const std::scoped_lock lock(notes_->mutex);
  const auto& [blocked, suspended, throttled] = notes_->waits;
  if (doing == &raw_message) found.front().what = notes_->raw_type;
  if (doing != nullptr && blocked.awaited != nullptr) found.front().awaits = blocked.awaited->subject();
  for (const Wait* wait : {&suspended, &throttled}) {
    if (wait->awaited == nullptr) continue;
    const std::string awaits = wait->awaited->subject();  // First, as a when_all has none once it is done.
    found.push_back({wait->what, age(wait->since), wait == &suspended && wait->awaited->done() ? "its turn" : awaits});
  }
  return found;
}

Activity::Notes& Activity::notes() {
  if (!notes_) {
    notes_ = std::make_unique<Notes>();
    has_notes_ = true;
  }
  return *notes_;
}

}  // namespace askbus::detail
