"""Inputs, and the body in the objects format that is made of them."""

import io
import os
import stat
import struct
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from sakia._context import Array
from sakia._errors import Error, UsageError
from sakia._objects import Object
from sakia._values import EventTime, Key, encode, key_bytes, nanoseconds

OBJECTS = "application/vnd.sakia.objects"
PART = 256 * 1024
IN_MEMORY = 8 * 1024 * 1024  # More than this goes to a temporary file.
PAGE = 4096

Source = str | bytes | bytearray | memoryview | Array | Object | os.PathLike[str] | IO[bytes]


class Input:
    """An input with labels. A path stands for its file, which is keyed by its name by default."""

    __module__ = "sakia"

    def __init__(
        self,
        source: Source,
        *,
        key: Key | None = None,
        group: Key = b"",
        event_time: EventTime | None = None,
    ) -> None:
        if key is None:
            key = Path(source).name if isinstance(source, os.PathLike) else b""
        self._source = source
        self._labels = b"".join(
            struct.pack(">BI", 0xC6, len(text)) + text for text in map(key_bytes, (key, group))
        )
        self._labels += (
            b"\xc0" if event_time is None else struct.pack(">Bq", 0xD3, nanoseconds(event_time))
        )

    @classmethod
    def value(
        cls,
        value: object,
        *,
        key: Key = b"",
        group: Key = b"",
        event_time: EventTime | None = None,
    ) -> Self:
        """`value` as msgpack."""
        return cls(encode(value), key=key, group=group, event_time=event_time)


@dataclass
class Stretch:
    """Bytes that are read as they are sent."""

    file: Path | IO[bytes]
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def parts(self) -> Iterator[bytes]:
        try:
            if isinstance(self.file, Path):
                with self.file.open("rb") as file:
                    yield from self._read(file)
            else:
                yield from self._read(self.file)
        except OSError as error:
            raise UsageError(f"cannot read an input: {error}") from None

    def _read(self, file: IO[bytes]) -> Iterator[bytes]:
        file.seek(self.start)
        left = self.size
        while left > 0:
            if not (part := file.read(min(left, PART))):
                raise Error(f"{file.name} became shorter while it was being sent")
            left -= len(part)
            yield part


def size_on_disk(file: IO[bytes]) -> int:
    """0 unless it can be trusted: the kernel's own files claim to have one page, or nothing."""
    if not isinstance(getattr(file, "raw", file), io.FileIO):
        return 0
    status = os.fstat(file.fileno())
    return status.st_size if stat.S_ISREG(status.st_mode) and status.st_size > PAGE else 0


def view_of(source: Any) -> memoryview:
    if isinstance(source, Object):
        return source.bytes()
    try:
        view = memoryview(key_bytes(source) if isinstance(source, str) else source)
    except TypeError:
        view = None
    if view is None or view.format == "O":
        raise UsageError(
            f"an input is str, bytes, an array, a path or a binary file, and this "
            f"{type(source).__name__} is none; sakia.Input.value takes other values"
        )
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


class Upload:
    """A body that can be sent again and again. What can be read only once is kept until `close`."""

    def __init__(self, inputs: Iterable[Input | Source]) -> None:
        self._spool = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._pieces: list[memoryview | Stretch] = []
        try:
            for one in inputs:
                self._add(one if isinstance(one, Input) else Input(one))
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise UsageError(f"cannot read an input: {error}") from None
            raise
        self.size = sum(map(len, self._pieces))

    def close(self) -> None:
        self._spool.close()

    def __iter__(self) -> Iterator[bytes | memoryview]:
        gathered = bytearray()
        for piece in self._pieces:
            if isinstance(piece, Stretch):
                parts: Iterable[bytes | memoryview] = piece.parts()
            else:
                parts = (piece[at : at + PART] for at in range(0, len(piece), PART))
            for part in parts:
                if gathered and len(gathered) + len(part) > PART:
                    yield bytes(gathered)
                    gathered.clear()
                if len(part) == PART:
                    yield part
                else:
                    gathered += part
        if gathered:
            yield bytes(gathered)

    def _add(self, one: Input) -> None:
        source: Any = one._source
        piece: memoryview | Stretch
        if isinstance(source, os.PathLike):
            with Path(source).open("rb") as file:
                size = size_on_disk(file)
                piece = Stretch(Path(source).absolute(), 0, size) if size else self._keep(file)
        elif isinstance(source, io.TextIOBase):
            raise UsageError('an input file is open for text; open it with "rb"')
        elif hasattr(source, "read"):
            size = size_on_disk(source)
            start = min(source.tell(), size) if size else 0
            piece = Stretch(source, start, size - start) if size else self._keep(source)
        else:
            piece = view_of(source)
        head = b"\x94" + one._labels + struct.pack(">BQ", 0xCF, len(piece))
        self._pieces += memoryview(head), piece

    def _keep(self, file: IO[bytes]) -> Stretch:
        start = self._spool.tell()
        while (part := file.read(PART)) != b"":
            if part is None:
                raise UsageError("an input file does not block, so its end is unknown")
            self._spool.write(part)
        return Stretch(self._spool, start, self._spool.tell() - start)
