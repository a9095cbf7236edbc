"""Values that a message can hold and Python has no class for, and the conversions of times and arrays."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Annotated, Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

Milliseconds = Annotated[timedelta, timedelta(milliseconds=1)]
Microseconds = Annotated[timedelta, timedelta(microseconds=1)]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DTYPES = {"|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f2", "<f4", "<f8"}


class Pairs(list[tuple[Key, Value]]):
    """A map that a dict cannot hold, because a key comes twice or cannot be hashed."""


@dataclass(frozen=True)
class Extension:
    """A msgpack extension that askbus does not know."""

    type: int
    data: bytes


class Timestamp(datetime):
    """A datetime that came with a part of a microsecond, and goes back with it. Arithmetic drops that."""

    nanosecond = 0


def to_timestamp(time: datetime) -> tuple[int, int]:
    if time.utcoffset() is None:
        raise ValueError("a datetime needs a time zone, as from datetime.now(UTC) or astimezone()")
    since = datetime.__sub__(time, _EPOCH)
    return since.days * 86400 + since.seconds, since.microseconds * 1000 + getattr(time, "nanosecond", 0)


def from_timestamp(seconds: int, nanoseconds: int) -> datetime:
    microseconds, rest = divmod(nanoseconds, 1000)
    time = _EPOCH + timedelta(0, seconds, microseconds)
    if not rest:
        return time
    exact = Timestamp(*time.timetuple()[:6], time.microsecond, UTC)
    exact.nanosecond = rest
    return exact


def _check_dtype(found: Any, wanted: Any) -> None:
    if wanted is not None and found != wanted:
        raise TypeError(f"expected an array of {wanted}, found one of {found}")


def pack_array(array: Any, wanted: Any) -> tuple[str, tuple[int, ...], Any]:
    """Its dtype and shape, and a buffer with its numbers in row-major order."""
    dtype = array.dtype.newbyteorder("<")
    if dtype.str not in _DTYPES:
        raise TypeError(f"an array holds integers, floats or booleans, and not {array.dtype}")
    if hasattr(array, "mask"):
        raise TypeError("a masked array would lose its mask")
    _check_dtype(dtype, wanted)
    return dtype.str, array.shape, array.astype(dtype, order="C", copy=False)


def unpack_array(data: bytearray | list[Any], wanted: Any, dtype: str = "", shape: Any = ()) -> Any:
    """From its bytes, or from a plain list, as JSON has nothing else."""
    numpy = import_module("numpy")
    if isinstance(data, list):
        found = numpy.array(data)
        array = found if wanted is None else found.astype(wanted)
        if found.dtype.str not in _DTYPES or (array.dtype.kind != "f" and (array != found).any()):
            raise TypeError(f"expected numbers that fit {'an array' if wanted is None else wanted}")
        return array
    if dtype not in _DTYPES:
        raise TypeError(f"an array cannot hold {dtype!r}")
    array = numpy.frombuffer(data, dtype).reshape(shape)
    _check_dtype(array.dtype, wanted)
    return array
