#pragma once

#include <askbus/detail/pending.hpp>
#include <askbus/inspection.hpp>

#include "relaxed_atomic.hpp"

namespace askbus::detail {

/// What an endpoint is doing, kept where it can be seen while the endpoint is stuck. Its turn writes it.
class Activity {
 public:
  /// The waits that it can be in at once.
  enum class Slot : std::uint8_t { blocked, suspended, throttled };

  /// `what` must last for ever. Times are those of Engine::rough_now().
  void begin(const std::string_view& what, TimePoint now) {
    since_.set(now);
    doing_.store(&what, std::memory_order_release);  // With the load in work(), so that `since_` is no older.
  }

  /// The same for a name that must be copied.
  void begin_raw(std::string_view type, TimePoint now);

  [[nodiscard]] bool is_doing(const std::string_view& what) const {
    return doing_.load(std::memory_order_relaxed) == &what;
  }
  void rest() { doing_.store(nullptr, std::memory_order_relaxed); }

  /// The caller keeps `awaited` alive until the slot is set again or cleared.
  void set(Slot slot, std::string_view what, TimePoint since, const Pending* awaited);
  void clear(Slot slot);

  // Any thread may call the rest.

  [[nodiscard]] std::vector<Inspection::Work> work(TimePoint now) const;
  [[nodiscard]] TimePoint last_began() const { return since_.get(); }

  RelaxedAtomic<> handled;
  std::atomic<std::uint32_t> failures = 0;
  std::atomic<std::uint32_t> refusals = 0;
  std::atomic<int> suspended_handlers = 0;
  std::atomic<int> open_responders = 0;
  std::atomic<bool> has_stashed = false;

 private:
  struct Wait {
    std::string what;
    TimePoint since;
    const Pending* awaited = nullptr;
  };

  /// What most endpoints do without.
  struct Notes {
    SpinLock mutex;
    std::string raw_type;
    std::array<Wait, 3> waits;
  };

  Notes& notes();

  std::atomic<const std::string_view*> doing_ = nullptr;
  RelaxedAtomic<TimePoint> since_;
  std::unique_ptr<Notes> notes_;
  std::atomic<bool> has_notes_ = false;
};

}  // namespace askbus::detail
