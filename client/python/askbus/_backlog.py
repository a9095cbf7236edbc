"""Messages that have found their target full."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import Error, ErrorCode
from ._reply import Reply


def _post_despite(post: _native.Parked, no_room: BaseException | None) -> bool:
    """Returns whether it has left, if only as a dead letter. `no_room` is why waiting is of no more use."""
    if isinstance(no_room, Error) and no_room.code == ErrorCode.overloaded:
        post.give_up(str(no_room).rpartition(": ")[2])
        return True
    return post.attempt(no_room is not None)


def post_blocking(post: _native.Parked) -> Any:
    """Waits for room, and then for the reply if it is an ask."""
    no_room: BaseException | None = None
    while not _post_despite(post, no_room):
        room = post.room()
        if not room.wait(post.time_left()):
            room.cancel()
        try:
            room.get()
        except Error as error:
            no_room = error
    answer = post.answer()
    return answer and answer.get()


class Backlog:
    """Those of one event loop for one target, in the order of their calls."""

    def __init__(self, loop: _native.EventLoop, on_empty: Callable[[], None]) -> None:
        self._loop = loop
        self._on_empty = on_empty
        self._posts: deque[tuple[_native.Parked, Reply[Any], asyncio.TimerHandle | None]] = deque()
        self._room: Reply[None] | None = None

    def add(self, post: _native.Parked) -> Reply[Any]:
        reply: Reply[Any] = Reply()
        limit = post.time_left()
        timer = None if limit == math.inf else reply.get_loop().call_later(limit, self._try, post, reply, TimeoutError())
        self._posts.append((post, reply, timer))
        if self._room is None:
            self.advance(None)
        return reply

    def advance(self, no_room: BaseException | None) -> None:
        if self._room is not None:
            self._room.remove_done_callback(self._on_room)
            self._room.cancel()
        while self._posts:
            post, reply, timer = self._posts[0]
            if not self._try(post, reply, no_room):
                self._room = post.room().future()
                self._room.add_done_callback(self._on_room)
                return
            self._posts.popleft()
            if timer:
                timer.cancel()
        self._room = None
        self._on_empty()

    def _on_room(self, room: asyncio.Future[None]) -> None:
        if room is self._room:
            self.advance(room.exception())

    def _try(self, post: _native.Parked, reply: Reply[Any], no_room: BaseException | None) -> bool:
        """Returns whether it need wait no longer."""
        if reply.done() or reply._pending is not None:
            return True
        try:
            if not _post_despite(post, no_room):
                return False
        except Error as error:
            reply.set_exception(error)
            return True
        if answer := post.answer():
            answer.complete(reply, self._loop)
        else:
            reply.set_result(None)
        return True
