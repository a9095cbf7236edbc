"""What the refs and selections of both styles share."""

from __future__ import annotations

import functools
import math
from typing import Any, ClassVar, Self

from . import _native
from ._events import EnvId

NO_BODY: Any = object()


class BaseTarget:
    __slots__ = ("_native",)
    _KIND: ClassVar[_native.Kind]
    _STYLE: ClassVar[_native.Style]

    def __init__(self, other: BaseTarget | _native.Target) -> None:
        """The same target as `other`, which may be of the other style."""
        if isinstance(other, BaseTarget) and other._KIND != self._KIND:
            raise TypeError(f"a {type(self).__name__} cannot be made of a {type(other).__name__}")
        self._native: _native.Target = other._native.with_style(self._STYLE) if isinstance(other, BaseTarget) else other

    @classmethod
    def _field_classes(cls) -> type:
        return BaseTarget

    def try_send(self, message: object, body: object = NO_BODY) -> bool:
        """Sends only if the target has room, and says whether it had."""
        return self._native.try_send(message, body)

    def with_timeout(self, timeout: float) -> Self:
        """Its asks have this limit in place of the env's, and inherit no deadline. `math.inf` is none."""
        return type(self)(self._native.with_timeout(timeout))

    def with_header(self, name: str, value: str) -> Self:
        """Its messages carry this header to their handlers."""
        return type(self)(self._native.with_header(name, value))

    def with_retry(self, attempts: int = 3, attempt_timeout: float = math.inf, idempotent: bool = False,
                   backoff: float = 0.05) -> Self:
        """Its asks are tried again within their deadline. One that may have run is repeated only if `idempotent`."""
        return type(self)(self._native.with_retry(attempts, attempt_timeout, idempotent, backoff))


@functools.total_ordering
class BaseRef(BaseTarget):
    __slots__ = ()
    _KIND = _native.Kind.ref

    @classmethod
    def _field_classes(cls) -> type:
        return BaseRef

    @property
    def uri(self) -> str:
        return self._native.ref_uri()

    @property
    def path(self) -> str:
        return self._native.path()

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def env_id(self) -> EnvId:
        return EnvId(*self._native.env_id())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseRef) and self._native.identity() == other._native.identity()

    def __lt__(self, other: BaseRef) -> bool:
        return self._native.identity() < other._native.identity()

    def __hash__(self) -> int:
        return hash(self._native.identity())

    def __repr__(self) -> str:
        return f"<RpcEndpointRef {self.uri!r}>"


class BaseSelection(BaseTarget):
    __slots__ = ()
    _KIND = _native.Kind.selection

    @property
    def uri(self) -> str:
        return self._native.selection_uri()

    def with_key(self, key: str) -> Self:
        """Of a service: its messages go to the member that has this key. Every caller picks the same one."""
        return type(self)(self._native.with_key(key))

    def __repr__(self) -> str:
        return f"<Selection {self.uri!r}>"


def native_ref(ref: BaseRef) -> _native.Target:
    if not isinstance(ref, BaseRef):
        raise TypeError(f"expected an RpcEndpointRef, found {ref!r}")
    return ref._native
