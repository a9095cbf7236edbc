"""What the endpoints of both styles share."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from . import _native
from ._errors import Error, ErrorCode
from ._events import EnvId, Terminated
from ._handlers import in_style, native_class
from ._loop import LoopThread
from ._options import Supervision, native_supervision
from ._targets import NO_BODY, BaseRef, BaseSelection, native_ref

if TYPE_CHECKING:
    from ._core import Core

Ref = TypeVar("Ref", bound=BaseRef)
Selection = TypeVar("Selection", bound=BaseSelection)

Hook = Awaitable[None] | None
Overflow = Literal["wait", "drop_oldest"]


class BaseEndpoint(Generic[Ref, Selection]):
    _STYLE: ClassVar[_native.Style]
    _askbus_core: Core
    _askbus: _native.Endpoint

    ref: Ref
    """Its own."""

    def __new__(cls, *_: Any, **__: Any) -> Any:
        raise Error(ErrorCode.invalid_argument, f"make an endpoint with env.setup_endpoint({cls.__name__}, NAME)")

    # Hooks. All but on_stop and on_error may be async.

    def on_start(self) -> Hook:
        """Runs to its end before any mail. If it raises, the endpoint stops."""

    def on_stop(self) -> None:
        """Runs once, after the children have ended."""

    def on_error(self, cause: BaseException) -> None:
        """A handler or timer has raised, or a child has escalated or has failed to start."""

    def on_terminated(self, watched: Terminated) -> Hook:
        """A watched endpoint is gone."""

    def on_connected(self, peer: EnvId) -> Hook:
        """A session with another env has opened."""

    def on_disconnected(self, peer: EnvId) -> Hook:
        """A session with another env has ended."""

    def on_network_error(self, error: Error) -> Hook:
        """A link has broken or cannot be made. The env keeps trying."""

    # The message being handled.

    def sender(self) -> Ref | None:
        """The endpoint that sent it, if one did."""
        sender: Ref | None = self._askbus.sender()
        return sender

    def header(self, name: str) -> str:
        """Empty if it has none of that name."""
        return self._askbus.header(name)

    def time_left(self) -> float:
        """Until its caller gives up, or `math.inf`."""
        return self._askbus.time_left()

    def cancelled(self) -> bool:
        """Whether its caller has stopped waiting. It is for code that blocks; an `await` raises CancelledError."""
        return self._askbus.cancelled()

    def principal(self) -> str:
        """The name of the key that it came under, which cannot be forged."""
        return self._askbus.principal()

    def topic(self) -> str:
        """The topic that it was published to, if any."""
        return self._askbus.topic()

    def message_type(self) -> str:
        return self._askbus.message_type()

    # Other endpoints.

    def select(self, uri_or_path: str) -> Selection:
        """A relative path starts from this endpoint."""
        selection: Selection = self._askbus.select(uri_or_path)
        return selection

    def spawn(self, cls: type[BaseEndpoint[Any, Any]], name: str, /, *arguments: Any, reentrant: bool = False,
              own_thread: bool = False, allow_remote_stop: bool = False, supervision: Supervision | None = None,
              **keywords: Any) -> Ref:
        """Makes a child, as `setup_endpoint` makes a top-level endpoint."""
        ref: Ref = spawn(self._askbus_core, self._askbus, self._STYLE, cls, name, arguments, keywords, reentrant,
                         own_thread, allow_remote_stop, supervision)
        return ref

    def parent(self) -> Ref:
        parent: Ref = self._askbus.parent()
        return parent

    def children(self) -> list[Ref]:
        return self._askbus.children()

    def stop(self, ref: BaseRef) -> None:
        """Returns at once. The target finishes its current message, and the rest become dead letters."""
        self._askbus.stop(native_ref(ref))

    def watch(self, ref: BaseRef) -> None:
        """on_terminated() runs once when `ref` is gone, also if it already is."""
        self._askbus.watch(native_ref(ref))

    def unwatch(self, ref: BaseRef) -> None:
        self._askbus.unwatch(native_ref(ref))

    def leave(self, service: str) -> None:
        self._askbus.leave(service)

    def unsubscribe(self, pattern: str) -> None:
        self._askbus.unsubscribe(pattern)

    def schedule_once(self, time: float, what: object, body: object = NO_BODY) -> _native.Timer:
        """After `time` this endpoint gets `what`: a message, or a function to call. Timers end with the object."""
        return self._askbus.schedule(time, False, what, body, self._askbus_core.home)

    def schedule_repeating(self, interval: float, what: object, body: object = NO_BODY) -> _native.Timer:
        """The same, again and again. Ticks that are missed while the endpoint is busy do not pile up."""
        return self._askbus.schedule(interval, True, what, body, self._askbus_core.home)

    def _subscribe(self, pattern: str, overflow: Overflow) -> _native.Operation[None]:
        if overflow not in ("wait", "drop_oldest"):
            raise Error(ErrorCode.invalid_argument, f'overflow is "wait" or "drop_oldest", not {overflow!r}')
        return self._askbus.subscribe(pattern, overflow == "drop_oldest")

    def _run_hook(self, name: str, parts: tuple[Any, ...]) -> object:
        if name == "on_terminated":
            parts = (Terminated(parts[0], ErrorCode(parts[1]), parts[2]),)
        elif name in ("on_connected", "on_disconnected"):
            parts = (EnvId(*parts),)
        return in_style(self._STYLE, getattr(self, name))(*parts)


def _build(core: Core, cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any],
           native: _native.Endpoint) -> tuple[object]:
    """In a tuple, or an endpoint that can be awaited would be."""
    endpoint = object.__new__(cls)
    endpoint._askbus_core, endpoint._askbus = core, native
    endpoint.ref, endpoint.env = native.ref(), cls._ENV._over(core)
    if cls.__init__ is not object.__init__:
        endpoint.__init__(*arguments, **keywords)
    return (endpoint,)


def spawn(core: Core, parent: _native.Env | _native.Endpoint, style: _native.Style, cls: Any, name: str,
          arguments: tuple[Any, ...], keywords: dict[str, Any], reentrant: bool, own_thread: bool,
          allow_remote_stop: bool, supervision: Supervision | None) -> Any:
    if BaseEndpoint not in getattr(cls, "__mro__", ()):
        raise TypeError(f"expected a subclass of askbus.RpcEndpoint, found {cls!r}")
    if cls.__init__ is object.__init__ and (arguments or keywords):
        raise TypeError(f"{cls.__name__} takes no arguments, and was given {[*arguments, *keywords]}")
    described = native_class(cls, BaseEndpoint, cls._STYLE)
    own_thread = own_thread or cls._STYLE == _native.Style.blocking
    options = _native.EndpointOptions(name, native_supervision(supervision, core.home) if supervision else None,
                                      reentrant, own_thread, allow_remote_stop)
    thread = LoopThread(f"askbus-{name}") if own_thread else None
    on_end: Callable[[], None] = thread.stop if thread else lambda: None
    build = in_style(cls._STYLE, functools.partial(_build, core, cls, arguments, keywords))
    try:
        return parent.spawn(options, described, build, thread.event_loop if thread else core.home, on_end, style)
    except BaseException:
        on_end()
        raise
