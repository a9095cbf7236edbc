#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "net/activity_watch.hpp"
#include "net/cutter.hpp"
#include "net/holdings.hpp"
#include "net/intake.hpp"
#include "net/io_thread.hpp"
#include "text.hpp"

namespace askbus::net {

/// Bounds the memory of unfinished messages. libzmq shows nothing of a message until its last part is there, and has no
/// limit on the number of parts. So this holds the kernel's count of each connection's bytes against what libzmq has
/// delivered, and cuts the connections that hold too much. It belongs to its loop's thread.
class InputGuard {
 public:
  /// One socket's side of the guard.
  class Source {
   public:
    struct Setup {
      std::uint64_t max_frame_size;
      bool peers_await_welcome;           ///< So that little can follow their first frame before it is read.
      std::function<void()> read_events;  ///< Must pass on all that the socket's monitor has reported so far.
      std::function<void()> revisit;      ///< Has the socket read until it is drained.
    };

    Source(InputGuard& guard, Setup setup) : guard_(guard), setup_(std::move(setup)) {}
    ~Source();
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;

    void connected(int descriptor);
    void disconnected(int descriptor);
    [[nodiscard]] bool knows(int descriptor) const { return ids_.contains(descriptor); }

    /// `bytes` is the size of a part on the wire.
    void delivered(int descriptor, std::uint64_t bytes, bool ends_message);

    /// For a first frame, which delivered() may have counted for an earlier connection with its descriptor.
    void greeted(int descriptor, std::uint64_t bytes);

    /// The socket has no whole message left.
    void drained();

   private:
    friend InputGuard;

    InputGuard& guard_;
    Setup setup_;
    std::unordered_map<int, Holdings::Id> ids_;      // By descriptor, until they are cut.
    std::map<Holdings::Id, std::uint64_t> sampled_;  // What libzmq had read of them. It counts once drained.
  };

  InputGuard(Poller& poller, const IoThread& io_thread, const Log& log);
  ~InputGuard();
  InputGuard(const InputGuard&) = delete;
  InputGuard& operator=(const InputGuard&) = delete;

 private:
  using Id = Holdings::Id;

  struct Connection {
    Source& source;
    int descriptor = -1;
    Intake intake;
  };

  void after_round();
  void sample(Id id);
  void update(Id id);
  void release(Id id);
  void forget(Id id);
  void enforce(TimePoint now);
  void cut(const std::vector<Id>& ids, std::string_view why);

  Poller& poller_;
  const IoThread& io_thread_;
  const Log& log_;
  ActivityWatch activity_;
  Cutter cutter_;
  Holdings holdings_;
  std::unordered_map<Id, Connection> connections_;
  std::unordered_multimap<int, Id> by_descriptor_;  // Two sockets' reports on one number come in any order.
  std::vector<Id> long_messages_;
  std::vector<Id> long_handshakes_;
  Id last_id_ = 0;
  std::uint64_t explained_ = 0;  // As in MemoryUse.
  bool holdings_changed_ = false;
  TimePoint freed_by_ = never;  // When libzmq will have freed the parts of those that have gone.
  TimePoint next_warning_;
};

}  // namespace askbus::net
