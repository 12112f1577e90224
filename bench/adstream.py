"""The ad stream: from a file, in batches, live, and with one request for each event."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support import ROOT, SAKIA, median_of, report, seconds

APP = ROOT / "apps/adstream"
EVENTS = 2_000_000
SINGLE_EVENTS = 300_000


def generate(events: int, file: Path) -> Path:
    seconds([sys.executable, APP / "generate.py", str(events), "--rate", "10000"], file)
    return file


def check(events: Path, results: Path) -> None:
    seconds([sys.executable, APP / "check.py", events, results])


def with_short_windows(folder: Path) -> Path:
    shutil.copytree(APP, folder)
    (folder / "window.json").write_text('{"length_ms": 50}')
    return folder


def stream(events: Path, results: Path) -> float:
    with events.open("rb") as source, results.open("wb") as sink:
        started = time.perf_counter()
        subprocess.run([SAKIA, "run", APP, "--stream"], stdin=source, stdout=sink, check=True)
        return time.perf_counter() - started


def main(scratch: Path) -> None:
    results = scratch / "results.jsonl"
    seconds([SAKIA, "check", APP])

    events = generate(EVENTS, scratch / "events.jsonl")
    took = median_of(3, lambda: seconds([SAKIA, "run", APP, "--input", events], results))
    check(events, results)
    report("ad stream, a file, whole command", EVENTS / took / 1e6, "M events/s", at_least=2)

    program = SAKIA.parent.parent / "bench/adstream"
    subprocess.run([program, APP, with_short_windows(scratch / "app"), events, results], check=True)
    check(events, results)

    events = generate(SINGLE_EVENTS, events)
    took = median_of(3, lambda: stream(events, results))
    check(events, results)
    report("ad stream, one request per event", SINGLE_EVENTS / took, "events/s", at_least=100_000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
