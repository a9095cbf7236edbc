#include "streams.hpp"

#include <pybind11/stl.h>

#include <askbus/stream.hpp>

#include "errors.hpp"
#include "exec/fork_detector.hpp"
#include "exec/this_thread.hpp"
#include "operation.hpp"

namespace askbus::python {
namespace {

using detail::StreamPipe;
using Waiter = detail::PendingReply<void>;

Operation operation_for(std::shared_ptr<detail::Outcome<void>> waiter) {
  return Operation::of(Future<void>(std::move(waiter)));
}

/// Says when a loop over items should let its event loop run.
class Pace {
 public:
  bool is_due() {
    const TimePoint now = coarse_now();
    return std::exchange(last_, now) != now;
  }
  void restart() { last_ = coarse_now(); }

 private:
  TimePoint last_ = coarse_now();
};

class Source {
 public:
  Source(std::shared_ptr<detail::StreamHandle> handle, const Schema& items, detail::Runtime* runtime, Style style)
      : reader_(std::make_unique<detail::StreamReader>(std::move(handle))),
        items_(items),
        runtime_(runtime != nullptr ? runtime->shared_from_this() : nullptr),
        style_(style) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~Source() { close(); }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  /// The next item, `end`, or an Operation to wait for before the next call. Throws the stream's error.
  py::object poll(py::handle end, Duration limit) {
    const detail::Scoped in_no_turn(detail::current_turn(), {});
    detail::StreamReader& reader = this->reader();
    auto waiter = std::allocate_shared<Waiter>(detail::PoolAllocator<char>());
    const std::uint64_t number = reader.expect(waiter, limit);
    if (std::exchange(has_waited_, false)) pace_.restart();
    if (!waiter->done() || waiter->cause() != nullptr || (style_ == Style::awaited && pace_.is_due())) {
      has_waited_ = true;
      return py::cast(operation_for(std::move(waiter)));
    }
    detail::Payload item;
    if (!reader.take(number, item)) return py::reinterpret_borrow<py::object>(end);
    const detail::Scoped busy(is_decoding_, true);  // Which runs Python code, and so other threads.
    py::object value;
    reader.decode(item, [&](const detail::Payload& encoded, detail::Runtime* runtime) {
      value = decode(encoded, items_, runtime_ ? runtime_.get() : runtime, style_);
    });
    return value;
  }

  std::shared_ptr<detail::StreamHandle> hand_over() {
    std::shared_ptr<detail::StreamHandle> handle = reader().hand_over(detail::reply_type<RawMessage, true>);
    reader_ = nullptr;
    return handle;
  }

  void close() {
    if (fork_detector_.has_forked()) std::ignore = reader_.release();  // It is the parent's.
    if (reader_) reader_->abandon();
    if (!is_decoding_) reader_ = nullptr;
  }

 private:
  detail::StreamReader& reader() {
    if (fork_detector_.has_forked()) throw Error(ErrorCode::invalid_argument, "this stream was made before fork()");
    if (is_decoding_) throw Error(ErrorCode::invalid_argument, "one thread at a time may read a stream");
    if (!reader_) throw Error(ErrorCode::invalid_argument, "this stream has been closed, or passed on");
    return *reader_;
  }

  std::unique_ptr<detail::StreamReader> reader_;
  const Schema& items_;
  std::shared_ptr<detail::Runtime> runtime_;
  Style style_;
  Pace pace_;
  detail::ForkDetector fork_detector_;
  bool has_waited_ = false;
  bool is_decoding_ = false;
};

class Sink {
 public:
  Sink(std::shared_ptr<StreamPipe> pipe, const Schema& items, bool owes_end)
      : pipe_(std::move(pipe)), items_(items), owes_end_(owes_end) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only if a few bytes cannot be allocated
  ~Sink() {
    if (owes_end_ && !fork_detector_.has_forked())
      pipe_->fail({ErrorCode::handler_failed, "its StreamWriter was dropped before close()"});
  }
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;

  /// Gives what to wait for before the next item, if anything.
  std::optional<Operation> write(py::handle item) {
    const Body body(item, items_, nullptr);
    if (has_ended_) throw Error(ErrorCode::invalid_argument, "this stream has ended");
    const detail::Scoped never_waits(detail::this_thread().may_block, false);
    const bool has_room = !pipe_->withdrawn() && pipe_->write(body.payload(type_of_reply(items_)));
    if (std::exchange(has_waited_, false)) pace_.restart();
    if (has_room && !pace_.is_due()) return std::nullopt;
    has_waited_ = true;
    return operation_for(pipe_->room());
  }

  /// With the exception, or None.
  void end(py::handle exception) {
    if (std::exchange(has_ended_, true)) return;
    exception.is_none() ? pipe_->reply({}) : pipe_->fail(to_error(exception, "a stream"));
  }

  [[nodiscard]] bool cancelled() const { return pipe_->withdrawn(); }

  /// Fails when the reader has gone.
  Operation desertion() {
    desertion_ = std::make_shared<Waiter>();
    if (!pipe_->add_dependent(desertion_)) desertion_->cancel("the stream's reader has gone");
    return operation_for(desertion_);
  }

 private:
  std::shared_ptr<StreamPipe> pipe_;
  const Schema& items_;
  std::shared_ptr<Waiter> desertion_;
  Pace pace_;
  detail::ForkDetector fork_detector_;
  bool owes_end_;
  bool has_ended_ = false;
  bool has_waited_ = false;
};

std::pair<py::object, std::shared_ptr<detail::StreamHandle>> make_pipe(const Schema& items) {
  // As for a thread's make_stream(), which would wait for ever if it wrote more before handing the stream to anybody.
  const auto pipe = std::make_shared<StreamPipe>(nullptr, 64 * kib);
  return {py::cast(std::make_unique<Sink>(pipe, items, true)), std::make_shared<detail::StreamHandle>(pipe)};
}

template <Style style>
std::shared_ptr<detail::StreamHandle> start_free(py::handle source, const Schema& items) {
  auto [sink, handle] = make_pipe(items);
  call(package().feed_stream, source, sink, py::bool_(style == Style::blocking));
  return handle;
}

}  // namespace

py::object open_stream(std::shared_ptr<detail::StreamHandle> handle, const Schema& items, detail::Runtime* runtime,
                       Style style) {
  if (runtime != nullptr) handle->pipe->join_env(runtime->shared_from_this());
  return call(Package::of(package().stream, style),
              py::cast(std::make_unique<Source>(std::move(handle), items, runtime, style)));
}

std::shared_ptr<detail::StreamHandle> hand_over_if_stream(py::handle source) {
  const auto is_one = [&](py::handle type) { return py::isinstance(source, type); };
  return std::ranges::any_of(package().stream, is_one) ? source.attr(package().native).cast<Source&>().hand_over()
                                                       : nullptr;
}

const StartStream& start_free_stream(Style style) {
  static const auto& both = *new std::array<StartStream, 2>{start_free<Style::awaited>, start_free<Style::blocking>};
  return both.at(static_cast<std::size_t>(style));
}

py::object make_sink(std::shared_ptr<StreamPipe> pipe, const Schema& items) {
  return py::cast(std::make_unique<Sink>(std::move(pipe), items, false));
}

void bind_streams(py::module_& module) {
  py::class_<Source>(module, "Source").def("poll", &Source::poll).def("close", &Source::close);
  py::class_<Sink>(module, "Sink")
      .def("write", &Sink::write)
      .def("end", &Sink::end)
      .def("cancelled", &Sink::cancelled)
      .def("desertion", &Sink::desertion);
  module.def("make_stream", [](const Schema& items, Style style) {
    auto [sink, handle] = make_pipe(items);
    return std::pair(sink, open_stream(std::move(handle), items, nullptr, style));
  });
}

}  // namespace askbus::python
