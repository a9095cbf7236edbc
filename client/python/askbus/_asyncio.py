"""The calls that wait, for asyncio. sync.py has the same ones, blocking."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterable
from typing import Any, Self, TypeVar, overload

from . import _native
from ._core import Core
from ._endpoint import BaseEndpoint, Overflow
from ._env import BETWEEN_PROGRESS_REPORTS, BaseEnv, OnProgress
from ._events import Census, Progress
from ._loop import loop_for
from ._options import Path
from ._reply import Reply
from ._schema import Request, schema_for
from ._streams import END, BaseStream, BaseWriter, Item
from ._targets import NO_BODY, BaseRef, BaseSelection, BaseTarget, native_ref

Result = TypeVar("Result")

_STYLE = _native.Style.awaited


class _Target(BaseTarget):
    __slots__ = ()
    _STYLE = _STYLE

    def send(self, message: object, body: object = NO_BODY) -> Reply[None]:
        """Posts a message, or a type name and a body. Awaiting it waits only for room."""
        return self._native.send(message, body)

    @overload
    def ask(self, message: Request[Result]) -> Reply[Result]: ...

    @overload
    def ask(self, message: object, body: object = ...) -> Reply[Any]: ...

    def ask(self, message: object, body: object = NO_BODY) -> Reply[Any]:
        """The same, and awaiting it gives the reply. Cancelling it cancels the handler."""
        return self._native.ask(message, body)


class RpcEndpointRef(BaseRef, _Target):
    """One incarnation of one endpoint, in any env. It can be a field of a message."""

    __slots__ = ()


class Selection(BaseSelection, _Target):
    """Whatever is at a path when each message gets there, or a member of a service."""

    __slots__ = ()

    def identify(self) -> Reply[list[RpcEndpointRef]]:
        """The refs of the matches, or of the members. There may be none."""
        return self._native.identify().future()

    def next_change(self, known: Iterable[BaseRef]) -> Reply[list[RpcEndpointRef]]:
        """Of a service: its members, as soon as they are other than `known`."""
        return self._native.next_change([native_ref(each) for each in known]).future()


class Stream(BaseStream[Item]):
    """Items that come once and in order, and then the end or an Error. Read it with `async for`."""

    __slots__ = ()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        while type(item := self._native.poll(END, math.inf)) is _native.Operation:
            await item.future()
        if item is END:
            raise StopAsyncIteration
        return item  # type: ignore[no-any-return]

    async def aclose(self) -> None:
        self.close()


class StreamWriter(BaseWriter[Item]):
    """The writing end of make_stream(). If it is dropped before close() or fail(), the reader gets an error."""

    def write(self, item: Item) -> Reply[None]:
        """Awaiting it waits while the reader is behind."""
        room = self._native.write(item)
        return room.future() if room else loop_for(asyncio.get_running_loop()).go_on()


def make_stream(items: Any = Any) -> tuple[StreamWriter[Any], Stream[Any]]:
    """Both ends of a stream, to write from callbacks. `items` is their type hint."""
    sink, stream = _native.make_stream(schema_for(items), _STYLE)
    return StreamWriter(sink), stream


async def _transfer(transfer: _native.Operation[int], gauge: _native.Gauge, on_progress: OnProgress) -> int:
    size = asyncio.create_task(transfer.future())
    try:
        while on_progress and not size.done():
            await asyncio.wait([size], timeout=BETWEEN_PROGRESS_REPORTS)
            on_progress(Progress(*gauge.read()))
        return await size
    finally:
        size.cancel()


class RpcEnv(BaseEnv[RpcEndpointRef, Selection]):
    """A home for endpoints, with links to other envs. `async with` starts it on the running loop, and closes it."""

    _STYLE = _STYLE

    async def start(self) -> Self:
        """With brokers, returns once it is registered, and retries for `connect_timeout`."""
        if self._started is None:
            self._started = Core(self._options, loop_for(asyncio.get_running_loop()))
            try:
                await self._core.native.registered().future()
            except BaseException:
                await self.close()
                raise
        return self

    async def close(self) -> int:
        """Shuts down: queued mail is handled, and what was sent is delivered. Returns as await_termination()."""
        if not self._core.is_open and not self._core.closed.done():
            return 0  # It is the parent's, of a fork().
        self.shutdown()
        return await self.await_termination()

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def await_termination(self) -> int:
        """Waits until it has been shut down. Returns how many messages went undelivered in its life."""
        if self._core.is_open and self._core.home.loop.is_closed():
            self._core.home.move_to(asyncio.get_running_loop())
        return await asyncio.wrap_future(self._core.closed)

    async def run_until_signal(self) -> int:
        """Waits for SIGINT, SIGTERM or shutdown(). It then leaves its services, and finishes what is under way."""
        with self._core.shutting_down_on_signals():
            return await self.await_termination()

    def setup_endpoint_ref(self, uri_or_address: str, name: str | None = None) -> Reply[RpcEndpointRef]:
        """Looks an endpoint up by its URI, or by `host:port` and name. Fails with `not_found` if it is not there."""
        return self._core.native.look_up(uri_or_address, name, _STYLE).future()

    def wait_for_endpoint(self, uri: str, timeout: float) -> Reply[RpcEndpointRef]:
        """Waits for the endpoint and its env to appear."""
        return self._core.native.wait_for(uri, timeout, _STYLE).future()

    def publish(self, topic: str, message: object, body: object = NO_BODY, *, retain: bool = False) -> Reply[None]:
        """Sends to every subscriber of `topic`. With `retain`, later subscribers get it too."""
        return self._core.native.topic(topic, retain, _STYLE).send(message, body)

    def graceful_stop(self, ref: BaseRef, timeout: float) -> Reply[None]:
        """Lets the mail before it be handled, and completes when the endpoint has ended."""
        return self._core.native.graceful_stop(native_ref(ref), timeout).future()

    async def flush(self) -> int:
        """Waits until all that was sent is in an inbox or has been given up. Gives the dead letters since the last."""
        for wait in self._core.native.until_posted(math.inf):
            await wait.future()
        return await self._core.native.flush().future()

    async def fetch_file(self, uri: str, path: Path, *, overwrite: bool = True, on_progress: OnProgress = None) -> int:
        """Downloads `askbus://ENV/files/NAME`, and gives its size. Nothing is at `path` until all of it is."""
        gauge = _native.Gauge()
        return await _transfer(self._core.native.fetch(uri, path, overwrite, gauge), gauge, on_progress)

    async def upload_file(self, path: Path, uri: str, *, overwrite: bool = False,
                          on_progress: OnProgress = None) -> int:
        """The same the other way. A URI that ends in `/` gets the file's own name."""
        gauge = _native.Gauge()
        return await _transfer(self._core.native.upload(path, uri, overwrite, gauge), gauge, on_progress)

    async def list(self) -> Census[RpcEndpointRef]:
        """The envs, services and topics that the brokers know."""
        return Census(*await self._core.native.list(_STYLE).future())


class RpcEndpoint(BaseEndpoint[RpcEndpointRef, Selection]):
    """The base of an endpoint. It takes one message at a time, even across `await`, unless it is `reentrant`."""

    _STYLE = _STYLE
    _ENV = RpcEnv

    env: RpcEnv

    def join(self, service: str, *, max_in_flight: int = 0) -> Reply[None]:
        """Becomes a member of `cluster://CLUSTER/service`. With `max_in_flight`, that is a work pool."""
        return self._askbus.join(service, max_in_flight).future()

    def subscribe(self, pattern: str, *, overflow: Overflow = "wait") -> Reply[None]:
        """What is published after this has completed arrives. The pattern may hold `*` and `?`."""
        return self._subscribe(pattern, overflow).future()

    def publish(self, topic: str, message: object, body: object = NO_BODY, *, retain: bool = False) -> Reply[None]:
        return self.env.publish(topic, message, body, retain=retain)
