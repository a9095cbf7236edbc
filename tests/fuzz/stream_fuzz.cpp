// One stream, written as objects or as a peer would, and read, passed on or dropped in any order: what comes out is
// what went in, it ends once and never short, and a producer and a reader never both wait.
#include <askbus/stream.hpp>

#include <deque>

#include "ask/streams/stream_pipe.hpp"
#include "choices.hpp"
#include "fuzz.hpp"
#include "pooling.hpp"

namespace askbus::fuzz {
namespace {

using detail::Payload;
using detail::StreamPipe;

/// What has gone in, and has yet to come out.
struct Books {
  void take(const std::string& item) {
    require(!has_left && !waiting.empty() && waiting.front() == item, "items come once and in order");
    waiting.pop_front();
  }

  void end(bool failed) {
    require(!std::exchange(has_left, true), "it ends once");
    require(waiting.empty() && ending == failed, "it ends as its producer did, behind the last item");
  }

  std::deque<std::string> waiting;
  std::optional<bool> ending;  ///< Whether it has failed.
  bool has_left = false;
};

/// Another env, which gives credit by the item.
struct FarReader final : detail::StreamSink {
  explicit FarReader(Books& its_books) : books(its_books) {}

  bool has_room() override { return credit > 0; }
  void end(const Error* failure) override { books.end(failure != nullptr); }

  void write(const Payload& item) override {
    require(credit-- > 0, "nothing is written without credit");
    books.take(detail::decoded<std::string>(item, nullptr));
  }

  Books& books;
  std::size_t credit = 0;
};

struct FarWriter final : detail::StreamSource {
  void allow(std::uint64_t more) override { limit = std::max(limit, more); }
  void drop() override { is_dropped = true; }

  std::uint64_t limit = 0;
  std::uint64_t sent = 0;
  bool is_dropped = false;
};

class Trial {
 public:
  explicit Trial(std::string_view input) : choose_(input) {
    stream_ = RawMessage::from(std::move(stream_)).as<Stream<std::string>>();  // As one that has come in a body.
    if (choose_.flag()) return;
    const bool waits = choose_.flag();
    writer_ = std::make_shared<FarWriter>();
    writer_->limit = waits ? 0 : wire::first_credit;
    pipe_->set_source(writer_, waits);
  }

  void run() {
    while (choose_.more()) {
      switch (choose_.below(16)) {
        case 0: end(); break;
        case 1: pass_on(); break;
        case 2: return drop();
        case 3:
        case 4:
        case 5:
        case 6: read(choose_.below(64)); break;
        default: write(); break;
      }
    }
    end();
    read(books_.waiting.size() + 1);
    require(books_.has_left, "all of it comes out");
  }

 private:
  [[nodiscard]] bool has_room() const { return writer_ ? writer_->sent < writer_->limit : pipe_->has_room(); }

  void write() {
    constexpr std::array<std::size_t, 6> sizes{0, 1, 30, 900, 5 * kib, 20 * kib};
    if (books_.ending) return;
    std::string item = std::to_string(++count_) + std::string(choose_.one_of(sizes), '.');
    if (!writer_) {
      books_.waiting.push_back(item);
      pipe_->write(detail::payload_of(item, detail::message_type<std::string>));
      return;
    }
    const RawMessage raw = RawMessage::from(item);
    const wire::Envelope envelope{.kind = wire::Kind::item, .same_route = true, .id = 1, .body = raw.bytes};
    detail::Buffer bytes;
    wire::write_envelope(bytes, envelope);
    const std::size_t cost = wire::cost_of(envelope);
    const bool has_credit = has_room();
    if (has_credit) books_.waiting.push_back(item);
    if (has_credit) writer_->sent += cost;
    require(pipe_->write_encoded(bytes.view(), 1, cost, cost) == has_credit,
            "an item is taken if and only if it has credit");
    if (has_credit && !has_room()) pipe_->note_blocked(mib);
  }

  void end() {
    if (books_.ending) return;
    books_.ending = choose_.flag();
    *books_.ending ? pipe_->fail({ErrorCode::refused, "no more"}) : pipe_->reply({});
  }

  void read(std::size_t count) {
    if (sink_) {
      sink_->credit += count;
      pipe_->pump();
      return require(sink_->credit == 0 || books_.ending || has_room(), "a sink with room has its producer go on");
    }
    for (; count > 0 && !books_.has_left; --count) {
      const Future<std::optional<std::string>> next = stream_.next();
      if (!next.ready())
        return require(books_.waiting.empty() && has_room(), "a reader waits only for a producer that may go on");
      const Result<std::optional<std::string>> item = next.result();
      item&& item.value() ? books_.take(*item.value()) : books_.end(!item);
    }
  }

  void pass_on() {
    if (sink_ || books_.has_left) return;
    const RawMessage raw = RawMessage::from(std::move(stream_));
    stream_ = {};
    if (choose_.flag()) return void(stream_ = raw.as<Stream<std::string>>());
    handle_ = raw.streams.at(0);
    require(pipe_->claim(handle_->generation), "what is passed on can be claimed");
    require(!pipe_->claim(handle_->generation), "but only once");
    sink_ = std::make_shared<FarReader>(books_);
    pipe_->pour_into(sink_);
  }

  void drop() {
    stream_ = {};
    handle_ = nullptr;
    require(pipe_->withdrawn() && (!writer_ || books_.ending || writer_->is_dropped),
            "its producer hears that it is dropped");
  }

  Choices choose_;
  Books books_;
  std::uint64_t count_ = 0;
  std::shared_ptr<StreamPipe> pipe_ = std::make_shared<StreamPipe>(nullptr, wire::first_credit);
  Stream<std::string> stream_{std::make_shared<detail::StreamHandle>(pipe_)};
  std::shared_ptr<detail::StreamHandle> handle_;
  std::shared_ptr<FarWriter> writer_;
  std::shared_ptr<FarReader> sink_;
};

}  // namespace

void try_input(std::string_view input) { Trial(input).run(); }

}  // namespace askbus::fuzz
