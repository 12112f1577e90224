from datetime import datetime
from typing import Any

from sakia._native import Region
from sakia._values import decode, time_at


class Object:
    """A read-only object, valid until the function returns."""

    __slots__ = ("_group", "_key", "_region", "_time")

    def __init__(self, region: Region, key: str, group: str, time: int | None) -> None:
        self._region = region
        self._key = key
        self._group = group
        self._time = time

    def __repr__(self) -> str:
        return f"<sakia.Object of {self.size()} bytes, key {self._key!r}, group {self._group!r}>"

    def key(self) -> str:
        return self._key

    def group(self) -> str:
        return self._group

    def event_time(self) -> datetime | None:
        return None if self._time is None else time_at(self._time)

    def size(self) -> int:
        return self._region.size()

    def bytes(self) -> memoryview:
        """A read-only view of the bytes where they lie."""
        return self._region.view()

    def text(self) -> str:
        """The bytes as UTF-8. Others become lone surrogates, which `send` turns back."""
        return str(self._region.view(), "utf-8", "surrogateescape")

    def value(self) -> Any:
        """The bytes decoded as msgpack."""
        return decode(self._region.view())

    def slice(self, offset: int, size: int) -> "Object":
        """Part of the same bytes, with no copy. Raises `Fatal` if it reaches past their end."""
        return Object(self._region.slice(offset, size), self._key, self._group, self._time)


class Buffer:
    """Writable bytes in the store, with unspecified contents at first. It can be sent once."""

    __slots__ = ("_region",)

    def __init__(self, region: Region) -> None:
        self._region = region

    def __repr__(self) -> str:
        return f"<sakia.Buffer of {self.size()} bytes>"

    def size(self) -> int:
        return self._region.size()

    def bytes(self) -> memoryview:
        """A writable view. If one is still alive when the buffer is sent, a copy is sent."""
        return self._region.view()

    def shrink(self, size: int) -> None:
        """Keeps the first `size` bytes. Raises `Fatal` if there are fewer."""
        self._region.shrink(size)
