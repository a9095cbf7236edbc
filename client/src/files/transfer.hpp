// The two ends of a transfer. Each is an endpoint with a thread of its own, which does the disk I/O and the hashing.
#pragma once

#include <askbus/rpc_endpoint.hpp>

#include "files/file_reader.hpp"
#include "files/file_writer.hpp"
#include "files/protocol.hpp"

namespace askbus::files {

class Transfer : public RpcEndpoint {
 public:
  static EndpointOptions options(std::uint64_t number);

 protected:
  [[nodiscard]] const EnvOptions& env_options() const;

  /// How long a transfer may stand still. It outlasts any loss of contact that the session does.
  [[nodiscard]] Duration stall_limit() const;

  [[nodiscard]] std::uint32_t max_chunk() const;

  void end() { stop(self()); }

  /// Awaits it. An Error lacks the words that name the ask, as the user made no such ask.
  template <class T>
  Task<T> await(Future<T> future) {
    awaiting(future.state());
    try {
      co_return co_await future;
    } catch (const Error&) {
      if (const Error* cause = future.state()->cause()) throw Error(*cause);
      throw;
    }
  }

  /// Writes all of the offered file, and seals it.
  Task<> pull(const Offer& offer, FileWriter& writer);

  virtual void awaiting(const std::shared_ptr<detail::Pending>& /*pending*/) {}

  /// A chunk has been read, or written. Throwing ends the transfer.
  virtual void moved(std::uint64_t /*done*/, std::uint64_t /*total*/) {}

 private:
  struct Asked {
    Future<Chunk> chunk;
    std::uint32_t length;
  };
};

/// The end that has the file.
class Source : public Transfer {
 public:
  using Handles = Messages<Read>;

  void receive_and_reply(const Read& read, const Responder<Chunk>& responder);

 protected:
  /// Opens the file for endpoints of `reader_env` to read, and returns its size.
  std::uint64_t open(Place place, std::string reader_env);

  /// Starts its stall_limit() afresh.
  void note_progress() { last_heard_ = now(); }

  /// A read has failed, or none has come for too long. The transfer ends after this.
  virtual void failed(const Error& /*why*/) {}

 private:
  Chunk next_chunk(const Read& read);
  void check_for_silence();

  std::optional<FileReader> reader_;  // Until the last chunk.
  std::string reader_env_;
  TimePoint last_heard_;
};

/// The env that `ref` is in, or nothing for an empty ref.
inline std::string env_of(const RpcEndpointRef& ref) { return ref ? ref.env_id().name : std::string(); }

/// The exception that is being handled, as an Error.
Error current_error();

}  // namespace askbus::files
