"""What an env tells its users."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ._errors import ErrorCode
from ._schema import message

Ref = TypeVar("Ref")


class EnvId(NamedTuple):
    """One run of one env. `address` is empty unless it listens."""

    name: str
    incarnation: int
    address: str


@dataclass(frozen=True)
class Terminated:
    """A watched endpoint is gone: `stopped`, or `unreachable`, which is not proof of death."""

    ref: Any
    reason: ErrorCode
    text: str


@dataclass(frozen=True)
class DeadLetter:
    """A message that no handler got, or that may not have reached one. `send(type, body)` sends it again."""

    target: str
    type: str
    reason: ErrorCode
    may_have_run: bool
    text: str
    body: Any


@message("askbus.Missed")
@dataclass(frozen=True)
class Missed:
    """Tells a subscriber that has a handler for it of publications that it did not get."""

    topic: str
    count: int
    exact: bool


@message("askbus.PoisonPill", reply=None)
@dataclass(frozen=True)
class PoisonPill:
    """Stops an endpoint once the mail before it has been handled."""


class Progress(NamedTuple):
    """In bytes."""

    done: int
    total: int


class SessionInfo(NamedTuple):
    """`route` is "broker", "direct", "shared memory" or "none"."""

    env: str
    incarnation: int
    route: str


@dataclass(frozen=True)
class Census(Generic[Ref]):
    """What the brokers know. `topics` has the envs that subscribe to each topic or pattern."""

    envs: set[str]
    services: dict[str, list[Ref]]
    topics: dict[str, set[str]]
