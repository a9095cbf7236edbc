"""What the envs of both styles share."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Self

from . import _native
from ._core import Core
from ._endpoint import BaseEndpoint, Ref, Selection, spawn
from ._errors import Error, ErrorCode
from ._events import DeadLetter, Progress, SessionInfo
from ._files import FileServer
from ._log import logger
from ._options import Keys, QueueLimit, Supervision, native_env_options
from ._streams import keep_task
from ._targets import BaseRef, native_ref

OnProgress = Callable[[Progress], object] | None

BETWEEN_PROGRESS_REPORTS = 0.1


class BaseEnv(Generic[Ref, Selection]):
    _STYLE: ClassVar[_native.Style]
    _started: Core | None = None
    _from_environment = False

    def __init__(self, *, name: str | None = None, brokers: Sequence[str] | None = None, listen: str | None = None,
                 advertise: str | None = None, keys: Keys | None = None, insecure: bool | None = None,
                 connect_in_background: bool | None = None, ask_timeout: float | None = None,
                 connect_timeout: float | None = None, send_timeout: float | None = None,
                 shutdown_timeout: float | None = None, heartbeat: float | None = None,
                 reconnect_grace: float | None = None, peer_timeout: float | None = None,
                 stall_timeout: float | None = None, max_message_size: int | None = None,
                 inbox_limit: QueueLimit | None = None, hard_limit: QueueLimit | None = None,
                 max_sessions: int | None = None, spin: bool | None = None, shortcuts: bool | None = None,
                 shared_memory: bool | None = None, max_shortcuts: int | None = None,
                 inherited_headers: Sequence[str] | None = None) -> None:
        """The options are those of C++, with its defaults. Times are seconds."""
        given = {option: value for option, value in locals().items() if value is not None and option != "self"}
        self._options = native_env_options(given, self._from_environment)
        self._created()

    @classmethod
    def from_environment(cls, **options: Any) -> Self:
        """Starts from ASKBUS_BROKER, ASKBUS_KEY and ASKBUS_SERVER_KEY, as the command line does."""
        env = cls.__new__(cls)
        env._from_environment = True
        BaseEnv.__init__(env, **options)
        return env

    @classmethod
    def _over(cls, core: Core) -> Self:
        env = cls.__new__(cls)
        env._started = core
        return env

    def _created(self) -> None:
        pass

    @property
    def _core(self) -> Core:
        if self._started is None:
            raise Error(ErrorCode.invalid_argument, "this env has not been started: use `async with`, or await start()")
        return self._started

    @property
    def name(self) -> str:
        return self._core.name

    @property
    def address(self) -> str:
        """The bound `host:port`. It is empty if the env does not listen."""
        return self._core.address

    def setup_endpoint(self, cls: type[BaseEndpoint[Any, Any]], name: str, /, *arguments: Any, reentrant: bool = False,
                       own_thread: bool = False, allow_remote_stop: bool = False,
                       supervision: Supervision | None = None, **keywords: Any) -> Ref:
        """Makes an endpoint at `/user/NAME`. The ref works at once; `cls(*arguments, **keywords)` runs later."""
        ref: Ref = spawn(self._core, self._core.native, self._STYLE, cls, name, arguments, keywords, reentrant,
                         own_thread, allow_remote_stop, supervision)
        return ref

    def select(self, uri_or_path: str) -> Selection:
        """Whatever is there when each message arrives: a path, which may hold `*` and `?`, or a service."""
        selection: Selection = self._core.native.select(uri_or_path, self._STYLE)
        return selection

    def stop(self, ref: BaseRef) -> None:
        """Returns at once. The endpoint finishes its current message, and the rest become dead letters."""
        self._core.native.stop(native_ref(ref))

    def file_server(self) -> FileServer:
        return FileServer(self._core.native.file_server())

    def on_dead_letter(self, callback: Callable[[DeadLetter], object]) -> None:
        """Adds a callback, which may be async. With none, dead letters are logged."""
        def report(target: str, type: str, reason: str, may_have_run: bool, text: str, body: object) -> None:
            try:
                result = callback(DeadLetter(target, type, ErrorCode(reason), may_have_run, text, body))
                if inspect.isawaitable(result):
                    keep_task(asyncio.ensure_future(result))
            except Exception:
                logger.exception("a dead-letter callback raised")

        self._core.native.on_dead_letter(report, self._STYLE)

    def stats(self) -> dict[str, Any]:
        return self._core.native.stats()

    def metrics(self) -> str:
        """Its counts and latencies, as Prometheus text."""
        return self._core.native.metrics()

    def sessions(self) -> list[SessionInfo]:
        return [SessionInfo(*each) for each in self._core.native.sessions()]

    def shutdown(self) -> None:
        """Starts to close, and returns at once."""
        self._core.shutdown()
