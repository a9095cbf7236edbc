"""The future that askbus gives asyncio."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

from . import _native

Result = TypeVar("Result")


class Reply(asyncio.Future[Result], Coroutine[Any, Any, Result], Generic[Result]):
    """The future of a call that is under way, and that is cancelled with it. `create_task` takes it too."""

    _pending: object = None

    def cancel(self, msg: Any = None) -> bool:
        if not super().cancel(msg):
            return False
        _native.cancel(self)
        return True

    def send(self, value: Any) -> Any:
        if self.done():
            raise StopIteration(self.result())
        self._asyncio_future_blocking = True
        return self

    def throw(self, exception: Any, *_: Any) -> Any:
        self.cancel()
        raise exception

    def close(self) -> None:
        self.cancel()
