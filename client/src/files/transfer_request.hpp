#pragma once

#include <askbus/files.hpp>
#include <askbus/future.hpp>

#include "ask/recipient.hpp"
#include "files/disk.hpp"
#include "files/file_uri.hpp"

namespace askbus::files {

/// A fetch or upload as the user asked for it.
struct Request {
  enum class Direction : std::uint8_t { fetch, upload };

  Direction direction;
  FileUri remote;
  Place local;
  bool overwrite;
  ProgressCallback on_progress;
};

/// A Request and the way back to its user: the Future, and the progress callback. Whichever endpoint holds it calls it.
class TransferRequest {
 public:
  /// `caller` is the endpoint in whose turn progress is reported, if any. Call this in that turn.
  TransferRequest(Request request, std::shared_ptr<detail::Recipient> anchor, detail::LocalSender* caller);

  /// One that is dropped unfinished has met its env's shutdown.
  ~TransferRequest();
  TransferRequest(const TransferRequest&) = delete;
  TransferRequest& operator=(const TransferRequest&) = delete;

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] Future<std::uint64_t> future() const;
  [[nodiscard]] bool ended() const;

  /// Has `pending` cancelled when the Future is.
  void cancel_with_it(const std::shared_ptr<detail::Pending>& pending);

  void report(Progress progress);

  /// From here on the file may get its name, so errors say may_have_run(). Throws if it is too late for that.
  void commit();

  void succeed(std::uint64_t size);
  void fail(const Error& why);

 private:
  class State;

  Request request_;
  std::shared_ptr<State> state_;
  std::shared_ptr<detail::SerialExecutor> caller_;
  std::uint32_t caller_generation_ = 0;
};

}  // namespace askbus::files
