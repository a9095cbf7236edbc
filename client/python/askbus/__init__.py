"""An actor and RPC message bus. These are its asyncio forms; `askbus.sync` has the blocking ones."""

from . import _link, _native, sync
from ._asyncio import RpcEndpoint, RpcEndpointRef, RpcEnv, Selection, Stream, StreamWriter, make_stream
from ._errors import Error, ErrorCode, Refusal
from ._events import Census, DeadLetter, EnvId, Missed, PoisonPill, Progress, SessionInfo, Terminated
from ._files import FileServer, file_uri
from ._handlers import handler
from ._reply import Reply
from ._native import Timer, printable
from ._options import Directive, Keys, Permit, QueueLimit, Supervision, generate_keys
from ._schema import Request, message
from ._values import Extension, Microseconds, Milliseconds, Pairs, Timestamp

__version__ = _native.VERSION

__all__ = [
    "Census", "DeadLetter", "Directive", "EnvId", "Error", "ErrorCode", "Extension", "FileServer", "Keys",
    "Microseconds", "Milliseconds", "Missed", "Pairs", "Permit", "PoisonPill", "Progress", "QueueLimit", "Refusal",
    "Reply", "Request", "RpcEndpoint", "RpcEndpointRef", "RpcEnv", "Selection", "SessionInfo", "Stream",
    "StreamWriter", "Supervision", "Terminated", "Timer", "Timestamp", "file_uri", "generate_keys", "handler",
    "make_stream", "message", "printable", "sync",
]

_native.link(_link)
