#include "files/transfer.hpp"

#include "ask/exceptions.hpp"
#include "ask/runtime.hpp"

namespace askbus::files {

EndpointOptions Transfer::options(std::uint64_t number) {
  return {.name = std::to_string(number),
          .supervision = Supervision{.directive = Directive::stop},
          .reentrant = true,
          .own_thread = true};
}

const EnvOptions& Transfer::env_options() const { return self().recipient()->runtime().options(); }

Duration Transfer::stall_limit() const { return std::max(env_options().ask_timeout, env_options().peer_timeout); }

std::uint32_t Transfer::max_chunk() const {
  // No larger than a frame of small messages, which every broker passes whatever its own limit.
  constexpr std::size_t usual = 60 * kib;
  constexpr std::size_t other_fields = 128;
  return static_cast<std::uint32_t>(std::min(usual, env_options().max_message_size - other_fields));
}

Task<> Transfer::pull(const Offer& offer, FileWriter& writer) {
  if (offer.max_chunk == 0) throw Error(ErrorCode::bad_message, "max_chunk must be more than 0");
  writer.check_room_for(offer.size);
  const std::uint32_t length = std::min(offer.max_chunk, max_chunk());
  Stream<Chunk> chunks = co_await read_from(offer.source, length);
  for (std::uint64_t written = 0;;) {
    const std::optional<Chunk> chunk = co_await await(chunks.next(stall_limit()));
    const std::uint64_t due = std::min<std::uint64_t>(length, offer.size - written);
    if (!chunk)
      throw Error(ErrorCode::bad_message, concat("it ends after ", written, " of its ", offer.size, " bytes"));
    if (chunk->bytes.size() != due)
      throw Error(ErrorCode::bad_message,
                  concat("a chunk has ", chunk->bytes.size(), " bytes, and not the ", due, " that were asked for"));
    writer.write(chunk->bytes);
    written += due;
    moved(written, offer.size);
    if (written == offer.size) co_return writer.seal(chunk->hash.value_or(Bytes()));
  }
}

Task<Stream<Chunk>> Transfer::read_from(const RpcEndpointRef& source, std::uint32_t length) {
  try {
    co_return co_await await(source.with_timeout(stall_limit()).ask<Read>(length));
  } catch (const Error& why) {
    if (why.code() != ErrorCode::bad_message || why.may_have_run()) throw;
    throw why.reworded(concat("env ", quote(env_of(source)), " is of a release without streams. Upgrade that env"),
                       false);
  }
}

std::uint64_t Source::open(Place place, std::string reader_env) {
  reader_ = std::make_unique<FileReader>(std::move(place));
  reader_env_ = std::move(reader_env);
  note_progress();
  check_for_silence();
  return reader_->size();
}

Stream<Chunk> Source::receive_and_reply(const Read& read) {
  if (!reader_ || env_of(sender()) != reader_env_)
    throw detail::AskFailed({ErrorCode::denied, "this transfer is another env's, or is over"});
  if (read.length == 0 || read.length > max_chunk())
    throw detail::AskFailed({ErrorCode::invalid_argument, concat("a chunk's length must be from 1 to ", max_chunk())});
  return chunks(std::move(reader_), read.length);
}

Stream<Chunk> Source::chunks(std::unique_ptr<FileReader> file, std::uint32_t length) {
  const std::unique_ptr<Source, TellEnd> at_any_end(this);
  do {
    Chunk chunk = next_chunk(*file, length);
    co_yield askbus::moved(chunk);
  } while (file->offset() < file->size());
}

Chunk Source::next_chunk(FileReader& file, std::uint32_t length) try {
  Chunk chunk{.bytes = file.read(std::min<std::uint64_t>(length, file.size() - file.offset()))};
  if (file.offset() == file.size()) chunk.hash = file.hash();
  moved(file.offset(), file.size());
  note_progress();
  return chunk;
} catch (...) {
  const Error why = current_error();
  failed(why);
  end();
  throw detail::AskFailed(why);
}

void Source::check_for_silence() {
  const Duration silence = now() - last_heard_;
  if (silence < stall_limit()) return void(schedule_once(stall_limit() - silence, [this] { check_for_silence(); }));
  failed({ErrorCode::timeout, concat("nothing has moved for ", format_duration(stall_limit()), " (ask_timeout)")});
  end();
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::stopped) return error.reworded("the other side has given the transfer up", false);
    return error;
  } catch (...) {
    return {ErrorCode::handler_failed, detail::what(std::current_exception())};
  }
}

}  // namespace askbus::files
