"""The event loops that askbus works on: the user's, and those of threads of its own."""

import asyncio
import contextlib
import threading
import weakref
from contextvars import Context

from . import _native
from ._log import logger
from ._reply import Reply
from ._runner import Runner


class EventLoop(_native.EventLoop):
    """askbus's side of one asyncio loop, which keeps it until it closes."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._work_on(loop)

    def move_to(self, loop: asyncio.AbstractEventLoop) -> None:
        """Its own has closed. The handlers that were suspended there are cancelled."""
        for task in asyncio.all_tasks(self.loop):
            if isinstance(runner := task.get_coro(), Runner):
                runner.cancel()
        self._work_on(loop)

    def _work_on(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        done: Reply[None] = Reply(loop=loop)
        done.set_result(None)
        self.attach(loop, getattr(loop, "_ready", ()), done)
        Context().run(loop.add_reader, self.fileno(), self.run)
        _known[id(loop)] = self

    def pause(self) -> Reply[None]:
        """Completes in the loop's next round."""
        paused: Reply[None] = Reply(loop=self.loop)
        self.loop.call_soon(_complete, paused)
        return paused


_known: "weakref.WeakValueDictionary[int, EventLoop]" = weakref.WeakValueDictionary()


def _complete(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def loop_for(loop: asyncio.AbstractEventLoop) -> EventLoop:
    known = _known.get(id(loop))
    return known if known is not None and known.loop is loop else EventLoop(loop)


class LoopThread:
    """A loop on a thread of its own, which does not keep the program from exiting."""

    def __init__(self, name: str) -> None:
        self.event_loop = EventLoop(asyncio.new_event_loop())
        self._stopped: asyncio.Future[None] = self.event_loop.loop.create_future()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has stopped already.
            self.event_loop.loop.call_soon_threadsafe(_complete, self._stopped)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.event_loop.loop) as runner:
            while not self._stopped.done():
                try:
                    runner.get_loop().run_until_complete(self._stopped)
                except (KeyboardInterrupt, SystemExit) as stray:
                    logger.error("%r cannot end the program from this thread. Call env.shutdown()", stray)
