"""All that the native module calls, or makes instances of. src/package.hpp has the same list."""

from asyncio import CancelledError, get_running_loop
from asyncio import _enter_task as enter_task
from asyncio import _leave_task as leave_task
from collections.abc import Awaitable
from contextvars import ContextVar

from . import _asyncio, sync
from ._errors import describe_failure, make_error
from ._loop import loop_for
from ._reply import Reply
from ._runner import Runner
from ._schema import schema_for_class
from ._streams import feed_stream, pump
from ._targets import NO_BODY
from ._values import Extension, Pairs, from_timestamp, pack_array, to_timestamp, unpack_array

__all__ = [
    "NO_BODY", "REF", "SELECTION", "STREAM", "CancelledError", "Extension", "Pairs", "Reply", "Runner", "as_coroutine",
    "current_call", "describe_failure", "enter_task", "feed_stream", "from_timestamp", "get_running_loop", "leave_task",
    "loop_for", "make_error", "pack_array", "pump", "schema_for_class", "to_timestamp", "unpack_array",
]

REF = _asyncio.RpcEndpointRef, sync.RpcEndpointRef
SELECTION = _asyncio.Selection, sync.Selection
STREAM = _asyncio.Stream, sync.Stream

current_call: ContextVar[object] = ContextVar("askbus.call")


async def as_coroutine(awaitable: Awaitable[object]) -> object:
    return await awaitable
