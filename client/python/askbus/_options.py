"""The settings of envs and endpoints. Those that are left out have the defaults of the C++ library."""

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import _native

Path = str | os.PathLike[str]


class QueueLimit(NamedTuple):
    """So many messages or so many bytes, whichever comes first."""

    messages: int
    bytes: int


@dataclass(frozen=True)
class Permit:
    """What the holder of the public key in that file may do. The lists hold patterns with `*` and `?`."""

    key: Path
    name: str = ""
    all: bool = False
    envs: Sequence[str] = ()
    talk_to: Sequence[str] = ()
    services: Sequence[str] = ()
    topics: Sequence[str] = ()
    list: bool = False
    tap: bool = False


@dataclass(frozen=True)
class Keys:
    """The files of this side's secret key and of its brokers' public keys, and who may connect."""

    secret: Path
    brokers: Sequence[Path] = ()
    permits: Sequence[Permit] = ()


class Directive(enum.StrEnum):
    """What becomes of an endpoint whose handler has raised."""

    resume = enum.auto()
    restart = enum.auto()
    stop = enum.auto()
    escalate = enum.auto()


@dataclass(frozen=True)
class Supervision:
    """The first of `rules` whose class fits the exception decides, and otherwise `directive`."""

    directive: Directive = Directive.restart
    rules: Mapping[type[BaseException], Directive] = field(default_factory=dict)
    all_for_one: bool = False
    max_restarts: int = 10
    window: float = 60
    backoff: float = 0
    longest_backoff: float = 30


def generate_keys(name: Path) -> None:
    """Writes `NAME.key`, which only its owner can read, and `NAME.pub`."""
    _native.generate_keys(os.fsencode(name))


def _several(values: Any) -> list[Any]:
    """One where a list is wanted would be taken for its characters."""
    return [values] if isinstance(values, (str, os.PathLike)) else list(values)


def _native_keys(keys: Keys) -> _native.Keys:
    permits = [_native.Permit(os.fsencode(each.key), each.name, each.all, _several(each.envs), _several(each.talk_to),
                              _several(each.services), _several(each.topics), each.list, each.tap)
               for each in keys.permits]
    return _native.Keys(os.fsencode(keys.secret), [os.fsencode(each) for each in _several(keys.brokers)], permits)


def native_env_options(given: Mapping[str, Any], from_environment: bool) -> _native.EnvOptions:
    converters: dict[str, Any] = {
        "brokers": _several, "inherited_headers": _several, "keys": _native_keys,
        "inbox_limit": lambda limit: _native.QueueLimit(*limit), "hard_limit": lambda limit: _native.QueueLimit(*limit)}
    options = _native.EnvOptions.from_environment() if from_environment else _native.EnvOptions()
    for name, value in given.items():
        try:
            setattr(options, name, converters[name](value) if name in converters else value)
        except (TypeError, AttributeError):
            raise TypeError(f"the option {name} cannot be {value!r}") from None
    return options


def native_supervision(supervision: Supervision, loop: _native.EventLoop) -> _native.Supervision:
    def native(directive: Directive) -> _native.Directive:
        return _native.Directive.__members__[Directive(directive)]

    result = _native.Supervision(native(supervision.directive), supervision.all_for_one, supervision.max_restarts,
                                 supervision.window, supervision.backoff, supervision.longest_backoff)
    for cls, directive in supervision.rules.items():
        result.add_rule(cls, native(directive), loop)
    return result
