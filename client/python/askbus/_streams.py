"""What the streams of both styles share, and the tasks that turn iterables into streams."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterable, Iterable
from typing import Any, Generic, Self, TypeVar

from . import _native
from ._errors import Error, ErrorCode, make_error

Item = TypeVar("Item")

END = object()

_tasks: "set[asyncio.Future[Any]]" = set()


def keep_task(task: "asyncio.Future[Any]") -> None:
    """Until it is done, since its loop keeps it only weakly."""
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)


class BaseStream(Generic[Item]):
    __slots__ = ("_native",)
    _KIND = _native.Kind.stream

    def __init__(self, native: _native.Source) -> None:
        self._native = native

    def close(self) -> None:
        """Cancels the producer, as dropping the stream does."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class BaseWriter(Generic[Item]):
    def __init__(self, native: _native.Sink) -> None:
        self._native = native

    def cancelled(self) -> bool:
        """Whether the reader has gone. What is written from then on is dropped."""
        return self._native.cancelled()

    def close(self) -> None:
        """Ends the stream behind its last item."""
        self._native.end(None)

    def fail(self, error: Error | str) -> None:
        """The same, but the reader gets an error."""
        if isinstance(error, str):
            error = Error(ErrorCode.handler_failed, error)
        self._native.end(make_error(error.code, str(error), True, error.refusal_code, error.refusal_text))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, exception: BaseException | None, __: object) -> None:
        if exception is None:
            self.close()
        else:
            self.fail(exception if isinstance(exception, Error) else repr(exception))


async def _reader_stays(sink: _native.Sink, room: "_native.Operation[None]") -> bool:
    await room.future()
    return not sink.cancelled()


async def pump(source: AsyncIterable[Any] | Iterable[Any], sink: _native.Sink) -> None:
    """Writes the items as the reader has room for them. The end is the caller's to give."""
    write = sink.write
    if isinstance(source, AsyncIterable):
        try:
            async for item in source:
                if (room := write(item)) and not await _reader_stays(sink, room):
                    return
        finally:
            if hasattr(source, "aclose") and hasattr(source, "asend"):
                await source.aclose()
        return
    try:
        for item in source:
            if (room := write(item)) and not await _reader_stays(sink, room):
                return
    finally:
        if hasattr(source, "close") and hasattr(source, "send"):
            source.close()


async def _feed(source: Any, sink: _native.Sink) -> None:
    task: Any = asyncio.current_task()
    deserted = sink.desertion().future()
    deserted.add_done_callback(lambda _: deserted.cancelled() or (deserted.exception() and task.cancel()))
    try:
        await pump(source, sink)
        sink.end(None)
    except BaseException as exception:
        sink.end(exception)
        if isinstance(exception, (KeyboardInterrupt, SystemExit)):
            raise
    finally:
        deserted.cancel()


def feed_stream(source: Any, sink: _native.Sink, may_block: bool) -> None:
    """Pumps it in a task, or on a thread if the caller is about to block."""
    if may_block:
        threading.Thread(target=contextvars.copy_context().run, args=(asyncio.run, _feed(source, sink)),
                         name="askbus-stream", daemon=True).start()
    else:
        keep_task(asyncio.create_task(_feed(source, sink)))
