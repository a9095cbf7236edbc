#pragma once

#include "remote/outbound/peer.hpp"

namespace askbus::detail {

/// The streams that a peer writes to this env in one session. The poll loop calls it.
class StreamImports : public std::enable_shared_from_this<StreamImports> {
 public:
  explicit StreamImports(std::shared_ptr<Peer> peer) : peer_(std::move(peer)), session_(peer_->session()) {}

  /// Those that a body holds. Throws bad_message or overloaded.
  Streams open(const wire::Envelope& message);

  /// Items wait until flush(), or until another stream's come, so that they are passed on together. They must lie one
  /// behind the other in memory. All three throw bad_message.
  void take_item(const wire::Envelope& item, std::string_view encoded);
  void flush() {
    if (run_.count > 0) pass_run_on();
  }

  /// A `blocked` or an `end`. A window may grow to `largest_window`.
  void take_notice(const wire::Envelope& notice, std::size_t largest_window);

  void end_all(const Error& why);

 private:
  class Source;

  struct Run {
    std::uint64_t id = 0;
    std::string_view envelopes;
    std::uint32_t count = 0;
    std::size_t cost = 0;
    std::size_t last_cost = 0;
  };

  void pass_run_on();
  [[nodiscard]] std::shared_ptr<StreamPipe> find(std::uint64_t id) const;
  std::shared_ptr<StreamPipe> take(std::uint64_t id);
  void tell(wire::Envelope envelope) const;

  const std::shared_ptr<Peer> peer_;
  const std::uint64_t session_;
  Run run_;

  mutable SpinLock mutex_;  // Any thread may drop a stream.
  std::map<std::uint64_t, std::shared_ptr<StreamPipe>> pipes_;
};

}  // namespace askbus::detail
