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
from sakia._input_files import files_of, tell_apart
from sakia._objects import Object
from sakia._values import EventTime, Key, encode, key_bytes, nanoseconds

OBJECTS = "application/vnd.sakia.objects"
PART = 256 * 1024
IN_MEMORY = 8 * 1024 * 1024  # More than this goes to a temporary file.
PAGE = os.sysconf("SC_PAGE_SIZE")

Source = str | bytes | bytearray | memoryview | Array | Object | os.PathLike[str] | IO[bytes]


def packed(label: bytes) -> bytes:
    return struct.pack(">BI", 0xC6, len(label)) + label


class Input:
    """An input with labels. A path stands for its file, or for the files in its folder. By
    default they are keyed by their names, or their paths in the folder."""

    __module__ = "sakia"

    def __init__(
        self,
        source: Source,
        *,
        key: Key | None = None,
        group: Key = b"",
        event_time: EventTime | None = None,
    ) -> None:
        self._source = source
        self._key = None if key is None else key_bytes(key)
        self._labels = packed(key_bytes(group))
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


class Stamp:
    """A user's file as it was at one moment. core/input_stamp.cpp has the same rule."""

    def __init__(self, file: IO[bytes]) -> None:
        status = os.fstat(file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        self._content = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        self._changed_at = status.st_ctime_ns
        path = os.path.realpath(f"/proc/self/fd/{file.fileno()}")
        self._entry = status.st_nlink, status.st_mode, status.st_uid, status.st_gid, path

    def check(self, file: IO[bytes]) -> None:
        """Raises `Error` unless `file` is that file, with those bytes."""
        now = Stamp(file)
        # A writer such as `cp -p` may set the time back, but not that of the last change.
        is_touched = now._changed_at != self._changed_at and now._entry == self._entry
        if self.size and (now._content != self._content or is_touched):
            raise Error(
                f"the input {file.name!r} changed while it was in use; wait until it is complete, "
                "or give a copy or a pipe"
            )


@dataclass
class Stretch:
    """Bytes that are read as they are sent."""

    file: Path | IO[bytes]
    start: int
    size: int
    stamp: Stamp | None = None  # Of a user's file.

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
            part = file.read(min(left, PART))
            left -= len(part)
            # Before the last bytes go, so that the server never has a whole body with a blend.
            if self.stamp and not (part and left):
                self.stamp.check(file)
            if not part:
                raise Error(f"{file.name} became shorter while it was being sent")
            yield part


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
            self._add_all([one if isinstance(one, Input) else Input(one) for one in inputs])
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

    def _add_all(self, inputs: list[Input]) -> None:
        found = [
            (one, files_of(Path(one._source)) if isinstance(one._source, os.PathLike) else [])
            for one in inputs
        ]
        tell_apart(file for one, files in found if one._key is None for file in files)
        for one, files in found:
            if not files:
                self._add(one._source, one._key or b"", one._labels)
            for file in files:
                key = key_bytes(file.key) if one._key is None else one._key
                self._add(file.path, key, one._labels)

    def _add(self, source: Any, key: bytes, labels: bytes) -> None:
        piece: memoryview | Stretch
        if isinstance(source, Path):
            with source.open("rb") as file:
                piece = self._stretch_of(file, source.absolute())
        elif isinstance(source, io.TextIOBase):
            raise UsageError('an input file is open for text; open it with "rb"')
        elif hasattr(source, "read"):
            piece = self._stretch_of(source, source)
        else:
            piece = view_of(source)
        head = b"\x94" + packed(key) + labels + struct.pack(">BQ", 0xCF, len(piece))
        self._pieces += memoryview(head), piece

    def _stretch_of(self, file: IO[bytes], later: Path | IO[bytes]) -> Stretch:
        """`later` gives the same file when it is sent."""
        if not isinstance(getattr(file, "raw", file), io.FileIO):
            return self._keep(file)
        if file.writable():
            file.flush()
        stamp = Stamp(file)
        if stamp.size <= PAGE:  # The kernel's own files claim to have one page, or nothing.
            kept = self._keep(file)
            stamp.check(file)
            return kept
        start = min(file.tell(), stamp.size)
        return Stretch(later, start, stamp.size - start, stamp)

    def _keep(self, file: IO[bytes]) -> Stretch:
        start = self._spool.tell()
        while (part := file.read(PART)) != b"":
            if part is None:
                raise UsageError("an input file does not block, so its end is unknown")
            self._spool.write(part)
        return Stretch(self._spool, start, self._spool.tell() - start)
