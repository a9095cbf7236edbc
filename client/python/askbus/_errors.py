"""The one exception that askbus raises, and what a handler's exceptions mean to its caller."""

import asyncio
import enum
import traceback
from typing import Any

from ._log import logger


class ErrorCode(enum.StrEnum):
    """Each is equal to its name, so `error.code == "timeout"` works too."""

    not_found = enum.auto()
    stopped = enum.auto()
    unhandled = enum.auto()
    bad_message = enum.auto()
    too_large = enum.auto()
    overloaded = enum.auto()
    timeout = enum.auto()
    cancelled = enum.auto()
    unreachable = enum.auto()
    denied = enum.auto()
    name_taken = enum.auto()
    handler_failed = enum.auto()
    refused = enum.auto()
    shutting_down = enum.auto()
    invalid_argument = enum.auto()


class Error(Exception):
    """`may_have_run` is false only when it is certain that no handler ran, so that trying again is safe."""

    refusal_code = ""
    refusal_text = ""
    _is_answer = False  # If it escapes a handler, the caller gets its code, and supervision hears nothing.

    def __init__(self, code: ErrorCode | str, text: str, may_have_run: bool = False) -> None:
        super().__init__(text)
        self.code = ErrorCode(code)
        self.may_have_run = may_have_run

    def __reduce__(self) -> tuple[Any, ...]:
        return make_error, (self.code, str(self), self.may_have_run, self.refusal_code, self.refusal_text,
                            self._is_answer)


class Refusal(Error):
    """A handler's "no". Its caller gets the same, with `refusal_code` and `refusal_text`."""

    _is_answer = True

    def __init__(self, code: str | int, text: str = "") -> None:
        super().__init__(ErrorCode.refused, f"refused ({code}): {text}", True)
        self.refusal_code = str(code)
        self.refusal_text = text


def make_error(code: str, text: str, may_have_run: bool, refusal_code: str = "", refusal_text: str = "",
               is_answer: bool = True) -> Error:
    error = Refusal(refusal_code, refusal_text) if code == ErrorCode.refused else Error(code, text)
    error.args = (text,)
    error.may_have_run = may_have_run
    error._is_answer = is_answer or code == ErrorCode.refused
    return error


def _as_answer(exception: BaseException) -> Error | None:
    if isinstance(exception, asyncio.CancelledError):
        return Error(ErrorCode.cancelled, "its task was cancelled")
    if isinstance(exception, BaseExceptionGroup):  # From a TaskGroup.
        answers = [_as_answer(each) for each in exception.exceptions]
        return answers[0] if all(answers) else None
    return exception if isinstance(exception, Error) and exception._is_answer else None


def _utf8(text: object) -> str:
    return str(text).encode(errors="backslashreplace").decode()


def describe_failure(exception: BaseException, place: str) -> tuple[str, str, str, str]:
    """The code, text and parts of a refusal. A crash has no code, and is logged."""
    if answer := _as_answer(exception):
        return answer.code, _utf8(str(answer)), _utf8(answer.refusal_code), _utf8(answer.refusal_text)
    logger.error("%s raised", place, exc_info=exception)
    text = "".join(traceback.format_exception_only(type(exception), exception)).strip()
    return "", _utf8(text), "", ""
