#pragma once

#include <askbus/future.hpp>

#include <functional>

#include "event_loop.hpp"

namespace askbus::python {

/// A Future whose value is a Python object. It can be awaited or waited for, once. Callers hold the GIL.
class Operation {
 public:
  /// Gives the value of what has ended, or throws its error. Any thread may destroy it, so it holds nothing of
  /// Python's.
  using Take = std::function<py::object(detail::Pending&)>;

  Operation(std::shared_ptr<detail::Pending> pending, Take take)
      : pending_(std::move(pending)), take_(std::move(take)) {}

  template <class T, class Convert>
  static Operation of(Future<T> future, Convert convert) {
    return {std::move(future).release(), [convert](detail::Pending& ended) -> py::object {
              return convert(static_cast<detail::Outcome<T>&>(ended).take());
            }};
  }
  static Operation of(Future<void> future) {
    return of(std::move(future), [](std::monostate) { return py::none(); });
  }

  /// An `askbus.Reply`, which passes its cancellation on.
  [[nodiscard]] py::object future(EventLoop& loop) const;
  /// Has the loop call `callback`, whatever the outcome.
  void then(py::handle callback, EventLoop& loop) const;

  /// Blocks, and returns whether it has ended. A signal handler that raises, as Ctrl-C's does, cancels it.
  [[nodiscard]] bool wait(Duration limit) const;
  /// Blocks for the value.
  [[nodiscard]] py::object get() const;

  [[nodiscard]] detail::Pending& pending() const { return *pending_; }

 private:
  std::shared_ptr<detail::Pending> pending_;
  Take take_;
};

/// False in what runs on an event loop that endpoints share, as the answer may need that loop.
bool may_block();
/// Throws invalid_argument.
void check_may_block();

/// That of an `askbus.Reply`, if it has one.
std::shared_ptr<detail::Pending> pending_of(py::handle reply);

}  // namespace askbus::python
