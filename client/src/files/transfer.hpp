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
  Task<Stream<Chunk>> read_from(const RpcEndpointRef& source, std::uint32_t length);
};

/// The end that has the file.
class Source : public Transfer {
 public:
  using Handles = Messages<Read>;

  Stream<Chunk> receive_and_reply(const Read& read);

 protected:
  /// Opens the file for endpoints of `reader_env` to read, and returns its size.
  std::uint64_t open(Place place, std::string reader_env);

  /// Starts its stall_limit() afresh.
  void note_progress() { last_heard_ = now(); }

  /// The last chunk has been given, or its reader has gone.
  virtual void stream_ended() {}

  /// A read has failed, or nothing has moved for too long. The transfer ends after this.
  virtual void failed(const Error& /*why*/) {}

 private:
  struct TellEnd {
    void operator()(Source* source) const { source->stream_ended(); }
  };

  Stream<Chunk> chunks(std::unique_ptr<FileReader> file, std::uint32_t length);
  Chunk next_chunk(FileReader& file, std::uint32_t length);
  void check_for_silence();

  std::unique_ptr<FileReader> reader_;  // Until it is read.
  std::string reader_env_;
  TimePoint last_heard_;
};

/// The env that `ref` is in, or nothing for an empty ref.
inline std::string env_of(const RpcEndpointRef& ref) { return ref ? ref.env_id().name : std::string(); }

/// The exception that is being handled, as an Error.
Error current_error();

}  // namespace askbus::files
