// Both ends of a stream, as Python has them. Callers hold the GIL.
#pragma once

#include "ask/streams/stream_pipe.hpp"
#include "codec.hpp"

namespace askbus::python {

/// An `askbus.Stream` of that style.
py::object open_stream(std::shared_ptr<detail::StreamHandle> handle, const Schema& items, detail::Runtime* runtime,
                       Style style);

/// Takes what is unread from an `askbus.Stream`. Null for any other object.
std::shared_ptr<detail::StreamHandle> hand_over_if_stream(py::handle source);

/// For streams that no endpoint produces: a task does, or a thread.
const StartStream& start_free_stream(Style style);

/// The writing end of a stream whose end is the caller's to give.
py::object make_sink(std::shared_ptr<detail::StreamPipe> pipe, const Schema& items);

}  // namespace askbus::python
