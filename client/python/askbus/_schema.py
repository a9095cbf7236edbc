"""From type hints to the schemas that the native codec follows."""

import dataclasses
import enum
import numbers
import operator
import os
import sys
import threading
import typing
from abc import ABC
from collections import abc, deque
from datetime import datetime, timedelta
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Generic, TypeVar

from ._native import Kind, Schema
from ._values import Extension, Pairs

Class = TypeVar("Class", bound=type)
Result = TypeVar("Result", covariant=True)

_NO_REPLY: Any = object()
_STREAMS = abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator, abc.Iterable, abc.Iterator, abc.Generator

_known: dict[tuple[Any, str], Schema] = {}
_lock = threading.RLock()  # A schema is known before it is whole, so that a dataclass can contain itself.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Request(Generic[Result]):
    """An optional base of a message, which tells type checkers its reply too: `class Greet(askbus.Request[str])`."""

    __slots__ = ()


def message(name: str, *, reply: Any = _NO_REPLY) -> abc.Callable[[Class], Class]:
    """Makes a dataclass the message of that type name. With a `reply`, which may be None, it is asked and not sent."""
    if not isinstance(name, str) or not 0 < len(name.encode()) <= 255:
        raise TypeError('askbus.message takes a type name of 1 to 255 bytes: @askbus.message("shop.Order")')

    def mark(cls: Class) -> Class:
        bases = [base for base in getattr(cls, "__orig_bases__", ()) if typing.get_origin(base) is Request]
        setattr(cls, "__askbus_message__", (name, bases[0].__args__[0] if bases and reply is _NO_REPLY else reply))
        return cls

    return mark


class _Boolean(ABC):
    """NumPy's too, whether or not that has been imported yet."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return other is bool or (other.__module__ == "numpy" and other.__name__ in ("bool", "bool_"))


_HINTS_BY_CLASS: list[tuple[Any, Any]] = [
    (_Boolean, bool), (numbers.Integral, int), (numbers.Real, float), (str, str),
    ((bytes, bytearray, memoryview), bytes), (abc.Mapping, dict), (datetime, datetime), (timedelta, timedelta),
    ((abc.Sequence, abc.Set, abc.ValuesView), list), ((abc.AsyncIterable, abc.Generator), abc.Iterator),
    (NoneType, None)]


def schema_for(hint: Any) -> Schema:
    """Raises TypeError for a hint that cannot go on the wire."""
    key = hint, repr(hint)  # Unions are equal in any order, and variants are not.
    with _lock:
        before = len(_known)
        try:
            return _known.get(key) or _known.setdefault(key, _build(hint))
        except BaseException:
            while len(_known) > before:
                _known.popitem()
            raise


def schema_for_class(cls: type) -> Schema:
    """For a value that comes with no hint."""
    if (dataclasses.is_dataclass(cls) or issubclass(cls, (enum.Enum, Pairs)) or _is_array(cls)
            or "__askbus_message__" in vars(cls) or _kind_of(cls)):
        return schema_for(cls)
    for classes, hint in _HINTS_BY_CLASS:
        if issubclass(cls, classes):
            return schema_for(hint)
    raise _unfit(cls)


def _unfit(hint: Any) -> TypeError:
    return TypeError(f"{getattr(hint, '__name__', hint)} cannot go on the wire. Use a dataclass, or plain values")


def _kind_of(cls: type) -> Kind | None:
    """Of a ref, a selection or a stream."""
    kind = getattr(cls, "_KIND", None)
    return kind if isinstance(kind, Kind) else None


def _is_array(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("numpy"), "ndarray", ()))


def _build(hint: Any) -> Schema:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any or hint is object or isinstance(hint, TypeVar):
        return Schema(Kind.any, "anything", object)
    if hint is None or hint is NoneType:
        return Schema(Kind.none, "None", NoneType)
    if origin is typing.Annotated:
        return _annotated(arguments[0], arguments[1:])
    if origin is typing.Union or origin is UnionType:
        return _union(arguments)
    if origin is typing.Literal:
        return _literal(arguments)
    if hasattr(hint, "__supertype__") or type(hint).__name__ == "TypeAliasType":
        return schema_for(getattr(hint, "__supertype__", None) or hint.__value__)
    if isinstance(origin, type) and (schema := _of_askbus(origin, arguments) or _scalar(origin)
                                     or _container(origin, arguments) or _of_user(origin)):
        return schema
    raise _unfit(hint)


def _parts(arguments: tuple[Any, ...], count: int) -> list[Schema]:
    return [schema_for(each) for each in (*arguments, Any, Any)[:count]]


def _of_askbus(cls: type, arguments: tuple[Any, ...]) -> Schema | None:
    kind = Kind.stream if cls in _STREAMS else _kind_of(cls)
    if kind == Kind.stream:
        return Schema(Kind.stream, "an iterable", (abc.AsyncIterable, abc.Iterable), _parts(arguments, 1))
    if kind is not None:
        return Schema(kind, cls.__name__, getattr(cls, "_field_classes")())
    if issubclass(cls, Pairs):
        return Schema(Kind.pairs, "Pairs", (list, abc.Mapping), _parts(arguments, 2))
    return Schema(Kind.extension, "Extension", Extension) if cls is Extension else None


def _scalar(cls: type) -> Schema | None:
    if cls is timedelta:
        return _duration(timedelta(seconds=1))
    scalars: dict[type, tuple[Kind, Any]] = {
        bool: (Kind.boolean, (bool, _Boolean)), int: (Kind.integer, numbers.Integral), float: (Kind.real, numbers.Real),
        str: (Kind.text, str), bytes: (Kind.bytes, (bytes, bytearray, memoryview)), datetime: (Kind.time, datetime)}
    return Schema(scalars[cls][0], cls.__name__, scalars[cls][1]) if cls in scalars else None


def _container(cls: type, arguments: tuple[Any, ...]) -> Schema | None:
    if cls is tuple and arguments and arguments[-1] is not ...:
        return Schema(Kind.tuple, "tuple", (tuple, list), _parts(arguments, len(arguments)), tuple)
    makers: dict[Any, Any] = {list: None, abc.Sequence: None, abc.Collection: None, tuple: tuple, set: set,
                              abc.Set: set, frozenset: frozenset, deque: deque}
    if cls in makers:
        return Schema(Kind.sequence, cls.__name__, abc.Collection, _parts(arguments, 1), makers[cls])
    if cls in (dict, abc.Mapping) or typing.is_typeddict(cls):
        return Schema(Kind.map, "dict", abc.Mapping, _parts(arguments, 2))
    if _is_array(cls):
        number = typing.get_args(arguments[1])[0] if arguments and typing.get_args(arguments[1]) else None
        numpy = sys.modules["numpy"]
        dtype = numpy.dtype(number) if number in set(numpy.sctypeDict.values()) else None
        return Schema(Kind.array, "ndarray", numpy.ndarray, make=dtype)
    return None


def _of_user(cls: type) -> Schema | None:
    if issubclass(cls, enum.Enum):
        return _enum(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_make"):
        hints = _hints(cls, cls)
        parts = [schema_for(hints.get(name, Any)) for name in getattr(cls, "_fields")]
        return Schema(Kind.tuple, cls.__name__, (tuple, list), parts, cls._make)
    if "__askbus_message__" in vars(cls) and not dataclasses.is_dataclass(cls):
        raise TypeError(f"{cls.__name__} needs @dataclass, below @askbus.message")
    return _record(cls) if dataclasses.is_dataclass(cls) else None


def _hints(holder: Any, cls: type) -> dict[str, Any]:
    namespace = None if holder is cls else vars(sys.modules.get(cls.__module__, cls)).copy()
    try:
        return typing.get_type_hints(holder, namespace, {cls.__name__: cls}, include_extras=True)
    except NameError as error:
        raise TypeError(f"a type hint of {cls.__name__} cannot be resolved: {error}") from None


def _record(cls: type) -> Schema:
    schema = _known.setdefault((cls, repr(cls)), fresh := Schema(Kind.record, cls.__name__, cls))
    if schema is not fresh:
        return schema
    hints = _hints(cls, cls)
    for field in dataclasses.fields(cls):
        if not field.init:
            continue
        try:
            part = schema_for(hints[field.name])
        except TypeError as error:
            raise TypeError(f"{cls.__name__}.{field.name}: {error}") from None
        schema.add_field(field.name, part, not (field.default is field.default_factory is dataclasses.MISSING))
    name, reply = vars(cls).get("__askbus_message__", ("", _NO_REPLY))
    holder = SimpleNamespace(__annotations__={"reply": reply})
    schema.set_message(name, None if reply is _NO_REPLY else schema_for(_hints(holder, cls)["reply"]))
    return schema


def _annotated(hint: Any, notes: tuple[Any, ...]) -> Schema:
    for note in notes:
        if hint is timedelta and isinstance(note, timedelta):
            return _duration(note)
        if isinstance(note, str) and note == "variant":
            return _variant(typing.get_args(hint) or (hint,))
    return schema_for(hint)


def _union(alternatives: tuple[Any, ...]) -> Schema:
    others = tuple(each for each in alternatives if each is not NoneType)
    schema = schema_for(others[0]) if len(others) == 1 else _variant(others)
    return schema if others == alternatives else Schema(Kind.optional, f"{schema.name} | None", object, [schema])


def _variant(alternatives: tuple[Any, ...]) -> Schema:
    parts = _parts(alternatives, len(alternatives))
    return Schema(Kind.variant, " | ".join(part.name for part in parts), object, parts)


def _common_hint(values: abc.Iterable[object]) -> Any:
    classes = set(map(type, values))
    return classes.pop() if classes in ({int}, {str}) else Any


def _literal(values: tuple[Any, ...]) -> Schema:
    def check(value: object) -> object:
        if value not in values:
            raise ValueError(f"expected one of {values}, found {value!r:.60}")
        return value

    return Schema(Kind.converted, f"one of {values}", tuple(map(type, values)), [schema_for(_common_hint(values))],
                  check, check)


def _enum(cls: type[enum.Enum]) -> Schema:
    underlying = _common_hint(member.value for member in cls)

    def member(value: Any) -> Any:
        try:
            return cls(value)
        except ValueError:
            if underlying is not int:
                raise
        # From a newer program, as in C++: it has a value and no name.
        unknown: Any = int.__new__(cls, value) if issubclass(cls, int) else object.__new__(cls)
        unknown._name_, unknown._value_ = None, value
        return unknown

    return Schema(Kind.converted, cls.__name__, cls, [schema_for(underlying)], member, operator.attrgetter("_value_"))


def _duration(unit: timedelta) -> Schema:
    def make(count: object) -> timedelta:
        if isinstance(count, bool) or not isinstance(count, (int, float)):
            raise TypeError(f"expected a number, found {type(count).__name__}")
        return unit * count

    def count(time: timedelta) -> float:
        return time / unit if time % unit else time // unit

    return Schema(Kind.converted, "timedelta", timedelta, [schema_for(Any)], make, count)
