"""Finds the handlers of an endpoint's class."""

import asyncio
import functools
import inspect
import typing
from collections import abc
from collections.abc import Callable
from typing import Any, TypeVar, overload

from . import _native
from ._schema import schema_for

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "__askbus_handles__"
_NETWORK_HOOKS = "on_connected", "on_disconnected", "on_network_error"


@overload
def handler(target: str, /) -> Callable[[Function], Function]: ...


@overload
def handler(target: Function, /) -> Function: ...


def handler(target: Any, /) -> Any:
    """Makes a method the handler of the message that its parameter is annotated with.

    With a type name it handles that type, whether sent or asked, and with "*" every type that has no other handler.
    """
    def mark(function: Function, name: str | None) -> Function:
        setattr(function, _MARK, name)
        return function

    if isinstance(target, type):
        raise TypeError(f"write @askbus.handler alone, and annotate the parameter with {target.__name__}")
    return functools.partial(mark, name=target) if isinstance(target, str) else mark(target, None)


def in_style(style: _native.Style, function: Callable[..., Any]) -> Callable[..., Any]:
    """Blocking code sees no running loop, since a library that it calls may want to run one."""
    if style != _native.Style.blocking:
        return function

    def call(*arguments: Any) -> Any:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return function(*arguments)
        finally:
            asyncio._set_running_loop(loop)

    return call


def _describe(function: Any, name: str | None) -> tuple[str, _native.Schema, _native.Schema | None, bool]:
    """Its type name, the schemas of its message and reply, and whether it can be sent."""
    parameters = list(inspect.signature(function).parameters)
    if len(parameters) < 2:
        raise TypeError("a handler takes self and one message")
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except NameError as error:
        raise TypeError(f"a type hint cannot be resolved: {error}") from None
    message = schema_for(hints.get(parameters[1], Any))
    yields = any(test(inspect.unwrap(function)) for test in (inspect.isasyncgenfunction, inspect.isgeneratorfunction))

    if name is None and message.type:
        if yields and (message.reply is None or message.reply.kind not in (_native.Kind.stream, _native.Kind.any)):
            raise TypeError(f"it yields, so {message.name} needs `reply=askbus.Stream[...]`")
        return message.type, message, message.reply, message.reply is None
    if name is None and message.kind != _native.Kind.text:
        raise TypeError('annotate its parameter with an @askbus.message class, or write @askbus.handler("TYPE NAME")')
    if name is not None and not 0 < len(name.encode()) <= 255:
        raise TypeError("a type name is from 1 to 255 bytes long")
    reply = schema_for(hints.get("return", abc.Iterator if yields else Any))
    return name or "string", message, reply, not yields


@functools.cache
def native_class(cls: type, base: type, style: _native.Style) -> _native.EndpointClass:
    """Raises TypeError, naming the method."""
    marks = {attribute: getattr(value, _MARK) for ancestor in reversed(cls.__mro__)
             for attribute, value in vars(ancestor).items() if inspect.isfunction(value) and hasattr(value, _MARK)}
    methods: dict[str, Any] = {}
    for attribute, name in marks.items():
        try:
            type_name, *rest = _describe(function := getattr(cls, attribute), name)
            if type_name in methods:
                raise TypeError(f"{type_name} has a handler already")
            methods[type_name] = (type_name, in_style(style, function), *rest)
        except TypeError as error:
            raise TypeError(f"{cls.__name__}.{attribute}: {error}") from None
    for hook in ("on_stop", "on_error"):
        if inspect.iscoroutinefunction(getattr(cls, hook)):
            raise TypeError(f"{cls.__name__}.{hook} cannot be async. Have it start or cancel a task")
    hears_network = any(getattr(cls, hook) is not getattr(base, hook) for hook in _NETWORK_HOOKS)
    return _native.EndpointClass(cls, style, hears_network, list(methods.values()))
