"""The work that Ray and Dask get. bench/peers.cpp has the same for Sakia."""

from collections.abc import Callable, Sequence

HOPS = 200
HAND_OVERS = 20
WIDTH = 16
BURST = 1000
LARGE_SIZE = 100_000_000
SMALL = bytes(1024)

Cases = dict[str, Callable[[], None]]


def require(holds: bool) -> None:
    if not holds:
        raise RuntimeError("a wrong result")


def echo(value: object) -> object:
    return value


def hop(before: bytes) -> bytes:
    return bytes(memoryview(before))


def look(large: Sequence[int], _before: object) -> int:
    return int(large[-1])


def gather(*parts: object) -> int:
    return len(parts)
