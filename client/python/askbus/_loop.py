"""The event loops that askbus works on: the user's, and those of threads of its own."""

import asyncio
import threading
import weakref
from contextvars import Context
from typing import Any

from . import _native
from ._backlog import Backlog
from ._log import logger
from ._reply import Reply
from ._runner import Runner


class EventLoop(_native.EventLoop):
    """askbus's side of one asyncio loop, which keeps it until it closes."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._context = Context()
        self._backlogs: dict[tuple[int, str], Backlog] = {}
        self._emptied: list[Reply[None]] = []
        self.move_to(loop)

    def move_to(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        done: Reply[None] = Reply(loop=loop)
        done.set_result(None)
        self.attach(loop, getattr(loop, "_ready", ()), done)
        Context().run(loop.add_reader, self.fileno(), self.run)
        _known[id(loop)] = self

    def enter_task(self) -> Runner:
        runner = Runner()
        runner.task = asyncio.Task(runner, loop=self.loop, name="askbus", context=self._context)
        asyncio._enter_task(self.loop, runner.task)
        return runner

    def leave_task(self, task: "asyncio.Task[None]") -> None:
        asyncio._leave_task(self.loop, task)

    def pause(self) -> Reply[None]:
        """Completes in the loop's next round."""
        paused: Reply[None] = Reply(loop=self.loop)
        self.loop.call_soon(_complete, paused)
        return paused

    def park(self, post: _native.Parked) -> Reply[Any]:
        """Posts it behind those that wait for the same target."""
        key = post.key()
        if key not in self._backlogs:
            self._backlogs[key] = Backlog(self, lambda: self._forget(key))
            self.backlogs = len(self._backlogs)
        reply = self._backlogs[key].add(post)
        return self.go_on() if reply.done() and reply.exception() is None else reply

    def has_backlog(self, incarnation: int) -> bool:
        return any(env == incarnation for env, _ in self._backlogs)

    async def until_posted(self, incarnation: int) -> None:
        """Until no message of that env waits here."""
        while self.has_backlog(incarnation):
            self._emptied.append(emptied := Reply())
            await emptied

    def post_backlogs(self, incarnation: int) -> None:
        """Whether or not there is room."""
        for (env, _), backlog in list(self._backlogs.items()):
            if env == incarnation:
                backlog.advance(TimeoutError())

    def _forget(self, key: tuple[int, str]) -> None:
        del self._backlogs[key]
        self.backlogs = len(self._backlogs)
        while self._emptied:
            _complete(self._emptied.pop())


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
        self.event_loop.loop.call_soon_threadsafe(_complete, self._stopped)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.event_loop.loop) as runner:
            while not self._stopped.done():
                try:
                    runner.get_loop().run_until_complete(self._stopped)
                except (KeyboardInterrupt, SystemExit) as stray:
                    logger.error("%r cannot end the program from this thread. Call env.shutdown()", stray)
