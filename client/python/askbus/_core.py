"""The life of an env, whichever style it is used in: from its start to its end, or to the interpreter's."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

from . import _log, _native
from ._loop import EventLoop, LoopThread

_LAST_WAIT = 1  # For handlers that outlast a shutdown.

_open: "set[Core]" = set()


class Core:
    def __init__(self, options: _native.EnvOptions, home: EventLoop | None) -> None:
        """With no `home`, it has a thread for one."""
        self._thread = None if home else LoopThread("askbus")
        self.home: EventLoop = home or self._thread.event_loop  # type: ignore[union-attr]
        try:
            self.native = _native.Env(options, self.home, _log.write)
        except BaseException:
            self._stop_thread()
            raise
        self.name, self.incarnation, self.address = self.native.id()
        self.closed: concurrent.futures.Future[int] = concurrent.futures.Future()
        self.closed.set_running_or_notify_cancel()  # So that no waiter can cancel it for the others.
        self._undelivered = 0
        self.shutdown_timeout = min(options.shutdown_timeout, threading.TIMEOUT_MAX / 2)
        self._longest_shutdown = self.shutdown_timeout + 2 * _LAST_WAIT
        self._is_shutting_down = False
        self.native.terminated().then(self._on_terminated, self.home)
        _open.add(self)
        _close_with_process()

    @property
    def is_open(self) -> bool:
        """False in a child of fork() too."""
        return self in _open

    def shutdown(self) -> None:
        """Any thread may call it, and a signal handler."""
        if self._is_shutting_down or not self.is_open:
            return
        self._is_shutting_down = True
        if self.home.backlogs and not self.home.loop.is_closed():
            self.home.loop.call_soon_threadsafe(self._shut_down_behind_backlogs)
        else:
            self.native.shutdown()

    @contextlib.contextmanager
    def shutting_down_on_signals(self) -> Iterator[None]:
        """A second signal ends the process."""
        numbers = signal.SIGINT, signal.SIGTERM

        def on_signal(*_: object) -> None:
            for number in numbers:
                signal.signal(number, signal.SIG_DFL)
            self.shutdown()

        before = [signal.signal(number, on_signal) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, before):
                signal.signal(number, handler)

    def finish(self) -> None:
        """Blocks for a shutdown that has begun, and runs its loop for that if nobody else does."""
        if self._thread or self.home.loop.is_running():
            concurrent.futures.wait([self.closed], self._longest_shutdown)
            return
        is_borrowed = not self.home.loop.is_closed()
        if not is_borrowed:
            self.home.move_to(asyncio.new_event_loop())
        loop = self.home.loop
        loop.run_until_complete(asyncio.wait([asyncio.wrap_future(self.closed, loop=loop)],
                                             timeout=self._longest_shutdown))
        if not is_borrowed:
            loop.close()

    def _shut_down_behind_backlogs(self) -> None:
        self.home.post_backlogs(self.incarnation)
        self.native.shutdown()

    def _on_terminated(self) -> None:
        self._undelivered = self.native.undelivered()
        self._last_wait = self.home.loop.call_later(_LAST_WAIT, self._report_closed)
        self.native.ended().then(self._on_ended, self.home)

    def _on_ended(self) -> None:
        self._last_wait.cancel()
        self.native.destroy()
        self.home.loop.call_soon(self._report_closed)
        self._stop_thread()

    def _report_closed(self) -> None:
        _open.discard(self)
        if not self.closed.done():
            self.closed.set_result(self._undelivered)

    def _stop_thread(self) -> None:
        if self._thread:
            self._thread.stop()


@atexit.register
def _close_all() -> None:
    cores = list(_open)
    for core in cores:
        core.shutdown()
    for core in cores:
        if core.is_open:
            core.finish()


def _close_with_process() -> None:
    """A child of multiprocessing leaves by os._exit(), past atexit."""
    util = sys.modules.get("multiprocessing.util")
    if util and len(_open) == 1 and sys.modules["multiprocessing"].parent_process():
        util.Finalize(None, _close_all, exitpriority=0)


def _forget_parents() -> None:
    _open.clear()
    _native.after_fork()


os.register_at_fork(after_in_child=_forget_parents)
