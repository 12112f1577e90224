"""What the benchmarks share: the command, timing, and the form of a reported figure."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAKIA = Path(os.environ.get("SAKIA_BIN", ROOT / "build/bin/sakia"))

Command = Sequence[str | Path]


def report(
    name: str,
    value: float,
    unit: str,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """Prints a figure, beside its target if it has one. support.hpp prints the same form."""
    line = f"{name:<56} {value:>12.2f} {unit:<10}"
    if at_least is not None:
        line += f" target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        line += f" target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(line.rstrip(), flush=True)


def seconds(command: Command, output: Path = Path(os.devnull)) -> float:
    """Runs a command that must succeed, and gives its wall time."""
    with output.open("wb") as sink:
        started = time.perf_counter()
        subprocess.run(command, stdout=sink, check=True)
        return time.perf_counter() - started


def median_of(runs: int, measure: Callable[[], float]) -> float:
    return sorted(measure() for _ in range(runs))[runs // 2]


def process_tree(pid: int) -> Iterator[Path]:
    """The folders in /proc of a process and of all that descend from it."""
    folder = Path(f"/proc/{pid}")
    yield folder
    for children in folder.glob("task/*/children"):
        for child in children.read_text().split():
            yield from process_tree(int(child))
