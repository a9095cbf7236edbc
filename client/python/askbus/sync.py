"""The calls that wait, blocking: for scripts, notebooks and threads. Ctrl-C interrupts each, and cancels its work."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Self, TypeVar, overload

from . import _native
from ._core import Core
from ._endpoint import BaseEndpoint, Overflow
from ._env import BETWEEN_PROGRESS_REPORTS, BaseEnv, OnProgress
from ._events import Census, Progress
from ._options import Path
from ._schema import Request, schema_for
from ._streams import END, BaseStream, BaseWriter, Item
from ._targets import NO_BODY, BaseRef, BaseSelection, BaseTarget, native_ref

__all__ = ["RpcEndpoint", "RpcEndpointRef", "RpcEnv", "Selection", "Stream", "StreamWriter", "make_stream"]

Result = TypeVar("Result")

_STYLE = _native.Style.blocking


class _Target(BaseTarget):
    __slots__ = ()
    _STYLE = _STYLE

    def send(self, message: object, body: object = NO_BODY) -> None:
        """Posts a message, or a type name and a body. It waits only for room."""
        self._native.send_blocking(message, body)

    @overload
    def ask(self, message: Request[Result]) -> Result: ...

    @overload
    def ask(self, message: object, body: object = ...) -> Any: ...

    def ask(self, message: object, body: object = NO_BODY) -> Any:
        """The same, and waits for the reply."""
        return self._native.ask_blocking(message, body)


class RpcEndpointRef(BaseRef, _Target):
    """One incarnation of one endpoint, in any env. It can be a field of a message."""

    __slots__ = ()


class Selection(BaseSelection, _Target):
    """Whatever is at a path when each message gets there, or a member of a service."""

    __slots__ = ()

    def identify(self) -> list[RpcEndpointRef]:
        """The refs of the matches, or of the members. There may be none."""
        return self._native.identify().get()

    def next_change(self, known: Iterable[BaseRef]) -> list[RpcEndpointRef]:
        """Of a service: its members, as soon as they are other than `known`."""
        return self._native.next_change([native_ref(each) for each in known]).get()


class Stream(BaseStream[Item]):
    """Items that come once and in order, and then the end or an Error. Read it with `for`."""

    __slots__ = ()

    def __iter__(self) -> Self:
        return self

    def next(self, timeout: float = math.inf) -> Item:
        """Raises StopIteration at the end. Neither a `timeout` nor Ctrl-C loses an item."""
        while type(item := self._native.poll(END, timeout)) is _native.Operation:
            item.get()
        if item is END:
            raise StopIteration
        return item  # type: ignore[no-any-return]

    __next__ = next


class StreamWriter(BaseWriter[Item]):
    """The writing end of make_stream(). If it is dropped before close() or fail(), the reader gets an error."""

    def write(self, item: Item) -> None:
        """Waits while the reader is behind."""
        if room := self._native.write(item):
            room.get()


def make_stream(items: Any = Any) -> tuple[StreamWriter[Any], Stream[Any]]:
    """Both ends of a stream, to write from another thread. `items` is their type hint."""
    sink, stream = _native.make_stream(schema_for(items), _STYLE)
    return StreamWriter(sink), stream


def _transfer(transfer: _native.Operation[int], gauge: _native.Gauge, on_progress: OnProgress) -> int:
    try:
        is_done = False
        while on_progress and not is_done:
            is_done = transfer.wait(BETWEEN_PROGRESS_REPORTS)
            on_progress(Progress(*gauge.read()))
        return transfer.get()
    finally:
        transfer.cancel()


class RpcEnv(BaseEnv[RpcEndpointRef, Selection]):
    """A home for endpoints, with links to other envs. With brokers, it is registered when the constructor returns."""

    _STYLE = _STYLE

    def _created(self) -> None:
        self._started = Core(self._options, None)
        try:
            self._core.native.registered().get()
        except BaseException:
            self.close()
            raise

    def close(self) -> int:
        """Shuts down: queued mail is handled, and what was sent is delivered. Returns as await_termination()."""
        if not self._core.is_open and not self._core.closed.done():
            return 0  # It is the parent's, of a fork().
        self.shutdown()
        return self.await_termination()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def await_termination(self) -> int:
        """Waits until it has been shut down. Returns how many messages went undelivered in its life."""
        _native.check_may_block()
        return self._core.closed.result()

    def run_until_signal(self) -> int:
        """Waits for SIGINT, SIGTERM or shutdown(). It then leaves its services, and finishes what is under way."""
        with self._core.shutting_down_on_signals():
            return self.await_termination()

    def setup_endpoint_ref(self, uri_or_address: str, name: str | None = None) -> RpcEndpointRef:
        """Looks an endpoint up by its URI, or by `host:port` and name. Fails with `not_found` if it is not there."""
        ref: RpcEndpointRef = self._core.native.look_up(uri_or_address, name, _STYLE).get()
        return ref

    def wait_for_endpoint(self, uri: str, timeout: float) -> RpcEndpointRef:
        """Waits for the endpoint and its env to appear."""
        ref: RpcEndpointRef = self._core.native.wait_for(uri, timeout, _STYLE).get()
        return ref

    def publish(self, topic: str, message: object, body: object = NO_BODY, *, retain: bool = False) -> None:
        """Sends to every subscriber of `topic`. With `retain`, later subscribers get it too."""
        self._core.native.topic(topic, retain, _STYLE).send_blocking(message, body)

    def graceful_stop(self, ref: BaseRef, timeout: float) -> None:
        """Lets the mail before it be handled, and returns when the endpoint has ended."""
        self._core.native.graceful_stop(native_ref(ref), timeout).get()

    def flush(self) -> int:
        """Waits until all that was sent is in an inbox or has been given up. Gives the dead letters since the last."""
        for wait in self._core.native.until_posted(math.inf):
            wait.get()
        return self._core.native.flush().get()

    def fetch_file(self, uri: str, path: Path, *, overwrite: bool = True, on_progress: OnProgress = None) -> int:
        """Downloads `askbus://ENV/files/NAME`, and gives its size. Nothing is at `path` until all of it is."""
        gauge = _native.Gauge()
        return _transfer(self._core.native.fetch(uri, path, overwrite, gauge), gauge, on_progress)

    def upload_file(self, path: Path, uri: str, *, overwrite: bool = False, on_progress: OnProgress = None) -> int:
        """The same the other way. A URI that ends in `/` gets the file's own name."""
        gauge = _native.Gauge()
        return _transfer(self._core.native.upload(path, uri, overwrite, gauge), gauge, on_progress)

    def list(self) -> Census[RpcEndpointRef]:
        """The envs, services and topics that the brokers know."""
        return Census(*self._core.native.list(_STYLE).get())


class RpcEndpoint(BaseEndpoint[RpcEndpointRef, Selection]):
    """The base of an endpoint that has a thread of its own, so that its handlers may block."""

    _STYLE = _STYLE
    _ENV = RpcEnv

    env: RpcEnv

    def join(self, service: str, *, max_in_flight: int = 0) -> None:
        """Becomes a member of `cluster://CLUSTER/service`. With `max_in_flight`, that is a work pool."""
        self._askbus.join(service, max_in_flight).get()

    def subscribe(self, pattern: str, *, overflow: Overflow = "wait") -> None:
        """What is published after this has returned arrives. The pattern may hold `*` and `?`."""
        self._subscribe(pattern, overflow).get()

    def publish(self, topic: str, message: object, body: object = NO_BODY, *, retain: bool = False) -> None:
        self.env.publish(topic, message, body, retain=retain)
