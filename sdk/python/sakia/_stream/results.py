"""What the windows and joins of a pipeline give."""

from typing import Generic, NamedTuple, TypeVar

K_co = TypeVar("K_co", covariant=True)
V_co = TypeVar("V_co", covariant=True)
L_co = TypeVar("L_co", covariant=True)
R_co = TypeVar("R_co", covariant=True)


class Windowed(NamedTuple, Generic[K_co, V_co]):
    """One key's result in one window. Times are milliseconds since 1970."""

    key: K_co
    start: int
    end: int
    value: V_co


class Joined(NamedTuple, Generic[L_co, R_co]):
    left: L_co
    right: R_co


class Rejected(NamedTuple):
    """A record on which a step raised an exception."""

    record: str  # The line or message. After a window: the `repr` of the result or pair.
    step: str  # Such as "map at job.py:12".
    cause: str


# Windows store them by this name.
Windowed.__module__ = Joined.__module__ = Rejected.__module__ = "sakia"
