"""A socket for `http.client` that stops waiting once its server is found dead or frozen."""

import functools
import io
import socket
import time
from collections.abc import Callable
from typing import Any

LOOK_TIME = 1  # Seconds between two questions whether the server is alive.


class WatchedSocket:
    def __init__(self, inner: socket.socket) -> None:
        self._inner = inner
        self._limit = 0.0
        self._is_alive: Callable[[float], bool] | None = None
        self.close, self.fileno, self.getpeername = inner.close, inner.fileno, inner.getpeername

    def watch(self, limit: float, is_alive: Callable[[float], bool] | None) -> None:
        """`limit` is the longest silence. `is_alive` is told when the present one began."""
        self._limit, self._is_alive = limit, is_alive
        self._inner.settimeout(LOOK_TIME if is_alive else limit)

    def sendall(self, data: bytes | memoryview) -> None:
        rest = memoryview(data).cast("B")
        while rest:
            rest = rest[self._wait_for(functools.partial(self._inner.send, rest)) :]

    def recv_into(self, buffer: Any) -> int:
        return self._wait_for(functools.partial(self._inner.recv_into, buffer))

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(Reader(self, self._inner.makefile("rb", 0)))

    def _wait_for(self, step: Callable[[], int]) -> int:
        since = time.monotonic()
        while True:
            try:
                return step()
            except TimeoutError as error:
                is_broken = error.errno is not None  # The kernel has given up.
                if is_broken or not self._is_alive or time.monotonic() - since >= self._limit:
                    raise
            if not self._is_alive(since):
                raise TimeoutError("it has stopped answering")


class Reader(io.RawIOBase):
    """A socket's own file cannot be read after a timeout, so `file` only keeps the socket open."""

    def __init__(self, source: WatchedSocket, file: io.RawIOBase) -> None:
        self._source, self._file = source, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._source.recv_into(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()
