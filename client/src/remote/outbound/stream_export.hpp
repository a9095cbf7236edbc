#pragma once

#include "ask/streams/stream_pipe.hpp"
#include "relaxed_atomic.hpp"
#include "remote/outbound/flows.hpp"

namespace askbus::detail {

class StreamExport;

/// What an export needs of the env that it is for. Any thread may call it.
class StreamOutlet {
 public:
  virtual ~StreamOutlet() = default;

  /// Does nothing once that session has ended. Returns false if the next should wait for room.
  virtual bool post_for_stream(std::uint64_t session, wire::Envelope& envelope) = 0;
  virtual void tell_when_room_for(FlowId flow, const std::shared_ptr<Pending>& waiter, bool goes_first) = 0;

  /// Whether the outbox is far past its limit. It takes no lock.
  [[nodiscard]] virtual bool is_overfull() const = 0;

  /// Null if it has ended.
  virtual std::shared_ptr<StreamExport> take_export(std::uint64_t id) = 0;
};

/// A stream that another env has been offered in one session, and that it reads once it has given credit. Its Peer
/// keeps it until either side ends it. Any thread may call it.
class StreamExport final : public StreamSink, public std::enable_shared_from_this<StreamExport> {
 public:
  struct Way {
    std::shared_ptr<Runtime> runtime;
    std::shared_ptr<StreamOutlet> outlet;
    std::uint64_t session = 0;
    std::uint64_t id = 0;
    FlowId flow = 0;
  };

  StreamExport(Way way, std::shared_ptr<StreamHandle> handle);

  void allow(std::uint64_t limit);

  /// It has been taken from its Peer. If the other env had begun to read it, nobody else can.
  void release();

  [[nodiscard]] bool has_room() override;
  void write(const Payload& item) override;
  void end(const Error* failure) override;

 private:
  bool post(wire::Envelope envelope);
  void wait_for_window(bool has_missed_its_turn);

  const Way way_;
  const std::weak_ptr<StreamPipe> pipe_;
  const std::uint32_t generation_;
  std::shared_ptr<StreamHandle> handle_;  // Until it is released.
  RelaxedAtomic<std::uint64_t> sent_;
  std::atomic<std::uint64_t> limit_ = 0;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> has_claimed_ = false;
  std::atomic<bool> is_crowded_ = false;
  std::atomic<bool> has_ended_ = false;
};

}  // namespace askbus::detail
