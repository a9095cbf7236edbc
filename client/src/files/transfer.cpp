#include "files/transfer.hpp"

#include <deque>

#include "ask/exceptions.hpp"
#include "ask/runtime.hpp"

namespace askbus::files {

namespace {

constexpr double fewest_reads = 2;
constexpr double first_reads = 4;
constexpr double most_reads = 512;  // About the largest window.

/// All the chunks that are on their way tell of the same queue, so a whole step for each would leave no reads at all.
constexpr double step_back = 0.5;

/// With so many chunks waiting to be written, the disk is what is slow.
constexpr std::size_t most_unwritten = 16;

}  // namespace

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
  const RpcEndpointRef source = offer.source.with_timeout(stall_limit());
  const std::uint64_t usual_length = std::min(offer.max_chunk, max_chunk());
  std::deque<Asked> in_flight;
  double reads = first_reads;
  for (std::uint64_t asked = 0, written = 0;; in_flight.pop_front()) {
    while (in_flight.empty() || (static_cast<double>(in_flight.size()) < reads && asked < offer.size)) {
      const auto length = static_cast<std::uint32_t>(std::min(usual_length, offer.size - asked));
      in_flight.push_back({.chunk = source.ask<Read>(asked, length), .length = length});
      asked += length;
    }
    Asked& next = in_flight.front();
    const Chunk chunk = co_await await(std::move(next.chunk));
    const bool is_behind = in_flight.size() > most_unwritten && in_flight[most_unwritten].chunk.state()->done();
    if (chunk.room)
      reads = std::clamp(*chunk.room && !is_behind ? reads + 1 : reads - step_back, fewest_reads, most_reads);
    if (chunk.bytes.size() != next.length) {
      throw Error(ErrorCode::bad_message, concat("a chunk has ", chunk.bytes.size(), " bytes, and not the ",
                                                 next.length, " that were asked for"));
    }
    writer.write(chunk.bytes);
    written += next.length;
    moved(written, offer.size);
    if (written == offer.size) co_return writer.seal(chunk.hash.value_or(Bytes()));
  }
}

std::uint64_t Source::open(Place place, std::string reader_env) {
  reader_.emplace(std::move(place));
  reader_env_ = std::move(reader_env);
  note_progress();
  check_for_silence();
  return reader_->size();
}

void Source::receive_and_reply(const Read& read, const Responder<Chunk>& responder) {
  if (!reader_ || env_of(sender()) != reader_env_) {
    return responder.fail(Error(ErrorCode::denied, "this transfer is another env's, or is over"));
  }
  try {
    responder.reply(next_chunk(read));
    note_progress();
  } catch (...) {
    const Error why = current_error();
    reader_.reset();
    failed(why);
    responder.fail(why);
    end();
  }
}

Chunk Source::next_chunk(const Read& read) {
  const std::uint64_t size = reader_->size();
  const std::uint64_t most = std::min<std::uint64_t>(max_chunk(), size - reader_->offset());
  if (read.offset != reader_->offset() || read.length > most || (read.length == 0 && most > 0)) {
    throw Error(ErrorCode::bad_message,
                concat("the next read must be at offset ", reader_->offset(), ", and of up to ", most, " bytes"));
  }
  Chunk chunk{.bytes = reader_->read(read.length), .room = !sender() || sender().recipient()->has_room()};
  const std::uint64_t done = reader_->offset();
  if (done == size) {
    chunk.hash = reader_->hash();
    reader_.reset();
  }
  moved(done, size);
  return chunk;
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
