"""A request's replies, and how they are read from the objects format."""

import builtins
import mmap
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from http.client import HTTPResponse, IncompleteRead
from typing import IO, Any

from sakia._errors import Error, Fatal
from sakia._objects import Object
from sakia._upload import IN_MEMORY, PART

# The first bytes of msgpack's forms, with the width of the number that follows.
LENGTHS = {0xC4: 1, 0xC5: 2, 0xC6: 4}
UNSIGNED = {0xCC: 1, 0xCD: 2, 0xCE: 4, 0xCF: 8}
SIGNED = {0xD0: 1, 0xD1: 2, 0xD2: 4, 0xD3: 8}


class Received:
    """The `Region` of a reply."""

    __slots__ = ("_view",)

    def __init__(self, view: memoryview) -> None:
        self._view = view

    def view(self) -> memoryview:
        return self._view[:]

    def size(self) -> int:
        return len(self._view)

    def slice(self, offset: int, size: int, /) -> "Received":
        if min(offset, size) < 0 or offset + size > self.size():
            raise Fatal(
                f"slice({offset}, {size}) reaches past the end of an object of {self.size()} bytes"
            )
        return Received(self._view[offset : offset + size])

    def shrink(self, size: int, /) -> None:
        raise Fatal("a reply is read-only")


class Reader:
    def __init__(self, body: bytes | mmap.mmap) -> None:
        self._view = memoryview(body)
        self._at = 0

    def replies(self) -> Iterator[tuple[Object, int]]:
        """Each with the place of its bytes."""
        while self._at < len(self._view):
            if self._take(1)[0] != 0x94:
                raise self._malformed()
            key, group, time, size = self._text(), self._text(), self._integer(), self._integer()
            if size is None or size < 0:
                raise self._malformed()
            start = self._at
            yield Object(Received(self._take(size)), key, group, time), start

    def _malformed(self) -> Error:
        return Error(f"the server's result is not in the objects format, near byte {self._at}")

    def _take(self, size: int) -> memoryview:
        part = self._view[self._at : self._at + size]
        if len(part) < size:
            raise self._malformed()
        self._at += size
        return part

    def _text(self) -> str:
        if not (width := LENGTHS.get(self._take(1)[0])):
            raise self._malformed()
        return str(self._take(int.from_bytes(self._take(width))), "utf-8", "surrogateescape")

    def _integer(self) -> int | None:
        tag = self._take(1)
        if tag[0] == 0xC0:
            return None
        if tag[0] < 0x80 or tag[0] >= 0xE0:
            return int.from_bytes(tag, signed=True)
        if not (width := UNSIGNED.get(tag[0]) or SIGNED.get(tag[0])):
            raise self._malformed()
        return int.from_bytes(self._take(width), signed=tag[0] in SIGNED)


def receive(response: HTTPResponse) -> bytes | mmap.mmap:
    """A large body is kept in a file with no name."""
    if response.length is not None and response.length <= IN_MEMORY:
        return response.read()
    with ExitStack() as stack:
        file = None
        while part := response.read(PART):
            try:
                file = file or stack.enter_context(tempfile.TemporaryFile())
                file.write(part)
                file.flush()
            except OSError as error:
                raise Error(f"cannot keep the result in TMPDIR: {error}") from None
        if response.length:
            raise IncompleteRead(b"", response.length)
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file else None
    return b"" if mapped is None else mapped


class Result:
    """The replies of a request that succeeded, in the order of their keys."""

    __module__ = "sakia"

    def __init__(self, request_id: str, body: builtins.bytes | mmap.mmap) -> None:
        self.request_id = request_id
        self._body = body

    def __repr__(self) -> str:
        return f"<sakia.Result of request {self.request_id}>"

    def replies(self) -> list[Object]:
        """With no copy. They stay valid."""
        return [reply for reply, _ in Reader(self._body).replies()]

    def bytes(self) -> builtins.bytes:
        """All replies, joined."""
        return b"".join(reply.bytes() for reply in self.replies())

    def text(self) -> str:
        """The same as UTF-8. Other bytes become lone surrogates."""
        return str(self.bytes(), "utf-8", "surrogateescape")

    def value(self) -> Any:
        """The one reply, decoded as msgpack."""
        replies = self.replies()
        if len(replies) != 1:
            raise Error(
                f"value() needs one reply, but the request gave {len(replies)}; "
                "read them with replies()"
            )
        return replies[0].value()

    def write_to(self, file: IO[builtins.bytes]) -> None:
        """Writes all replies, also those larger than memory."""
        forgotten = 0
        for reply, start in Reader(self._body).replies():
            view, done = reply.bytes(), 0
            while done < len(view):
                part = view[done : done + IN_MEMORY]
                done += file.write(part) or len(part)
                if isinstance(self._body, mmap.mmap) and start + done - forgotten >= IN_MEMORY:
                    self._body.madvise(mmap.MADV_DONTNEED)
                    forgotten = start + done
