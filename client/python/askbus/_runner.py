"""The task of a handler that has suspended."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context
from typing import Any

from . import _native
from ._reply import Reply


class Runner(Coroutine[Any, Any, None]):
    """What a task runs: nothing, unless it adopts a coroutine that has taken its first step without it."""

    _coroutine: Coroutine[Any, Any, Any] | None = None

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.task: Any = asyncio.Task(self, loop=loop, name="askbus")

    def adopt(self, coroutine: Coroutine[Any, Any, Any], awaited: Any, context: Context,
              continuation: _native.Continuation) -> None:
        self._first = [awaited]
        self._context = context
        self._continuation = continuation
        self._coroutine = coroutine
        self.task.add_done_callback(self._give_up)  # An interrupt can end it in this class's own code.

    def cancel(self) -> None:
        if not self.task.get_loop().is_closed():
            self.task.cancel()
        else:
            self.task._log_destroy_pending = False
            self._give_up()

    def send(self, value: Any) -> Any:
        if self._coroutine is None:
            self.task = None
            raise StopIteration
        return self._await_first() if self._first else self._step(self._coroutine.send, value)

    def throw(self, exception: Any, *_: Any) -> Any:
        if self._coroutine is None:
            self.task = None
            raise exception
        # Had the task begun, it would have cancelled what the coroutine awaits.
        if self._first and asyncio.isfuture(self._first[0]) and self._first[0].cancel():
            return self._await_first()
        self._first.clear()
        try:
            return self._step(self._coroutine.throw, exception)
        finally:
            del exception

    def close(self) -> None:
        if self._coroutine is not None:
            self._coroutine.close()

    def __await__(self) -> Generator[Any, None, None]:
        raise TypeError("only its task runs it")

    def _await_first(self) -> Any:
        awaited = self._first.pop()
        if asyncio.isfuture(awaited):
            awaited._asyncio_future_blocking = True  # Another task that awaits it may have cleared that meanwhile.
        return self._report(awaited)

    def _step(self, resume: Callable[[Any], Any], value: Any) -> Any:
        try:
            awaited = self._context.run(resume, value)
        except StopIteration as returned:
            self._end(returned.value, None)
        except BaseException as exception:
            self._end(None, exception)
            if isinstance(exception, (asyncio.CancelledError, KeyboardInterrupt, SystemExit)):
                raise
        else:
            return self._report(awaited)
        finally:
            del value  # Or its traceback would hold it, and with it the handler's streams, until a collection.
        raise StopIteration

    def _report(self, awaited: Any) -> Any:
        if type(awaited) is Reply:
            self._continuation.awaits(awaited)
        return awaited

    def _give_up(self, _: object = None) -> None:
        if self._coroutine is not None:
            failure: BaseException = asyncio.CancelledError()
            try:
                self._context.run(self._coroutine.close)
            except Exception as exception:
                failure = exception
            self._end(None, failure)

    def _end(self, result: object, exception: BaseException | None) -> None:
        self._continuation.end(result, exception)
        self.task.remove_done_callback(self._give_up)
        self.task = self._coroutine = None
        del self._continuation  # It holds the exception, which holds this, and no collection can see that.
