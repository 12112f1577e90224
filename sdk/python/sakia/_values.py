"""How keys, times and values become bytes and numbers, in the same forms as in C++."""

import operator
import sys
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from sakia._errors import Error, Fatal

Key = str | bytes
EventTime = datetime | timedelta | int | float
Delay = timedelta | int | float

EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)
LATEST_TIME = 2**62  # In nanoseconds. It leaves triggers room to add windows.


def ordinal(n: int) -> str:
    """A key that sorts by number: 20 decimal digits."""
    if not 0 <= operator.index(n) < 2**64:
        raise ValueError(f"ordinal({n}) needs a number from 0 to 2**64 - 1")
    return f"{n:020d}"


def key_bytes(key: Key) -> bytes:
    if isinstance(key, str):
        return key.encode("utf-8", "surrogateescape")
    if isinstance(key, bytes):
        return key
    raise Fatal(
        f"a name, key or group is str or bytes, not {type(key).__name__}; "
        "sakia.ordinal(n) makes a key of a number"
    )


def nanoseconds(time: EventTime) -> int:
    if isinstance(time, datetime):
        time = time.astimezone(UTC) - EPOCH
    if isinstance(time, timedelta):
        count = time // MICROSECOND * 1000
    else:
        milliseconds, fraction = divmod(time, 1)
        count = int(milliseconds) * 1_000_000 + round(fraction * 1_000_000)
    if abs(count) >= LATEST_TIME:
        raise Fatal("event_time is out of range; a plain number counts milliseconds since 1970")
    return count


def delay_nanoseconds(delay: Delay, name: str = "delay") -> int:
    """One that would overflow, or is NaN, stays out of range for the executor to refuse."""
    seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
    if not hasattr(seconds, "__float__"):
        raise Fatal(f"a {name} is a number of seconds or a timedelta, not {type(delay).__name__}")
    return round(float(seconds) * 1e9) if 0 <= seconds < LATEST_TIME / 1e9 else -1


def time_at(count: int) -> datetime:
    return EPOCH + count // 1000 * MICROSECOND


@cache
def import_msgpack() -> Any:
    try:
        import msgpack
    except ImportError as error:
        raise Fatal(
            f"values need the package msgpack, which {sys.executable} cannot import ({error}); "
            'install it there, or for a function name another interpreter in the app\'s "python"'
        ) from None
    return msgpack


def simplify(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return value.tolist()
    raise TypeError(f"msgpack has no form for a value of the type {type(value).__name__}")


def encode(value: object) -> bytes:
    """`value` as msgpack."""
    packed: bytes = import_msgpack().packb(
        value, default=simplify, datetime=True, unicode_errors="surrogateescape"
    )
    return packed


def decode(data: bytes | bytearray | memoryview) -> Any:
    """The one msgpack value in `data`. Raises `Error` if it holds anything else."""
    msgpack = import_msgpack()
    try:
        return msgpack.unpackb(
            data, strict_map_key=False, timestamp=3, unicode_errors="surrogateescape"
        )
    except (ValueError, msgpack.UnpackException) as error:
        raise Error(f"not a msgpack value: {str(error) or type(error).__name__}") from None
