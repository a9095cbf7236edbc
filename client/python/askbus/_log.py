"""The logger `askbus`."""

import logging
import re
import traceback

logger = logging.getLogger("askbus")

_LEVELS = logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def write(level: int, line: str) -> None:
    """A line of the library's, which is printable already."""
    logger.log(_LEVELS[level], "%s", line)


def _escaped(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _keep_as_text(record: logging.LogRecord) -> bool:
    """An exception often quotes a message, whose sender must not be able to forge a line or steer a terminal."""
    if record.exc_info and (exception := record.exc_info[1]):
        lines = []
        for part in traceback.format_exception(exception):
            is_pythons_own = part.startswith(("  ", "\n"))
            lines += part.splitlines() if is_pythons_own else [part.removesuffix("\n")]
        record.exc_text = "\n".join(map(_escaped, lines))
    return True


logger.addFilter(_keep_as_text)
