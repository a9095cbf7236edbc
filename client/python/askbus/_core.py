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
from typing import Any

from . import _log, _native
from ._loop import EventLoop, LoopThread

_LAST_WAIT = 1  # For handlers that outlast a shutdown.

_open: "set[Core]" = set()
_waiting_for_signal: "set[Core]" = set()
_signal_handlers: dict[int, Any] = {}  # Those from before that.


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
        self.name, self.address = self.native.id()
        self.closed: concurrent.futures.Future[int] = concurrent.futures.Future()
        self.closed.set_running_or_notify_cancel()  # So that no waiter can cancel it for the others.
        self._undelivered = 0
        self._shutdown_timeout = min(options.shutdown_timeout, threading.TIMEOUT_MAX / 4)
        self._is_shutting_down = False
        self.native.terminated().then(self._on_terminated, self.home)
        _open.add(self)
        _close_with_process()

    @property
    def is_open(self) -> bool:
        """False in a child of fork() too."""
        return self in _open

    def shutdown(self) -> None:
        """What waits for room leaves first. Any thread may call it, and a signal handler."""
        if self._is_shutting_down or not self.is_open:
            return
        self._is_shutting_down = True
        waits = self.native.until_posted(self._shutdown_timeout)
        self._steps_to_shutdown = len(waits) + 1
        self._take_step_to_shutdown()
        for wait in waits:
            wait.then(self._take_step_to_shutdown, self.home)

    @contextlib.contextmanager
    def shutting_down_on_signals(self) -> Iterator[None]:
        """A second signal ends the process."""
        numbers = signal.SIGINT, signal.SIGTERM

        def on_signal(*_: object) -> None:
            for number in numbers:
                signal.signal(number, signal.SIG_DFL)
            for core in list(_waiting_for_signal):
                core.shutdown()

        _signal_handlers.update({number: signal.signal(number, on_signal) for number in numbers
                                 if number not in _signal_handlers})
        _waiting_for_signal.add(self)
        try:
            yield
        finally:
            _waiting_for_signal.discard(self)
            if not _waiting_for_signal:
                _restore_signal_handlers()

    def finish(self) -> None:
        """Blocks for a shutdown that has begun, and runs its loop for that if nobody else does."""
        limit = 2 * (self._shutdown_timeout + _LAST_WAIT)
        if self._thread or self.home.loop.is_running():
            concurrent.futures.wait([self.closed], limit)
            return
        is_borrowed = not self.home.loop.is_closed()
        if not is_borrowed:
            self.home.move_to(asyncio.new_event_loop())
        loop = self.home.loop
        self.closed.add_done_callback(lambda _: loop.stop())
        timer = loop.call_later(limit, loop.stop)
        loop.run_forever()
        timer.cancel()
        if not is_borrowed:
            loop.close()

    def _take_step_to_shutdown(self) -> None:
        self._steps_to_shutdown -= 1
        if self._steps_to_shutdown == 0:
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


def _restore_signal_handlers() -> None:
    while _signal_handlers:
        signal.signal(*_signal_handlers.popitem())


def _forget_parents() -> None:
    _open.clear()
    _waiting_for_signal.clear()
    _restore_signal_handlers()
    _native.after_fork()


os.register_at_fork(after_in_child=_forget_parents)
