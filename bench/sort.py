"""Sort of 1 GB, whole command, beside GNU sort; with --large, of more than the store holds."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support import ROOT, SAKIA, Command, median_of, process_tree, report, seconds

APP = ROOT / "apps/sort"
GB = 10**9
RUNS = 5  # In a virtual machine the first ones also pay for the host's page faults.


class Files:
    """Records in a scratch folder, and the commands that work on them."""

    def __init__(self, folder: Path, size: int) -> None:
        needed = 4 * size  # Input, output, and spilled partitions and replies.
        if shutil.disk_usage(folder).free < needed:
            sys.exit(f"{folder} needs {needed / GB:g} GB free; name another place in TMPDIR")
        self.input, self.output = folder / "input", folder / "output"
        self.run: Command = [SAKIA, "run", APP, "--data-dir", folder / "data"]
        self.sort: Command = [*self.run, "--input", self.input]
        seconds([*self.run, "--entry", "generate", "--param", f"records={size // 100}"], self.input)

    def time(self, command: Command) -> float:
        # No run pays for writing the files of the one before to disk.
        self.output.unlink(missing_ok=True)
        os.sync()
        return seconds(command, self.output)

    def validate(self) -> None:
        seconds([*self.sort, "--input", self.output, "--entry", "validate"])


def memory_of(pid: int) -> int:
    """The store's pages and every process's private ones. Cached files are the kernel's to drop."""
    private = 0
    segments = {}
    for process in process_tree(pid):
        for line in (process / "status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                private += int(line.split()[1]) * 1024
        for descriptor in (process / "fd").iterdir():
            if str(descriptor.readlink()).startswith("/memfd:"):
                status = descriptor.stat()
                segments[status.st_ino] = status.st_blocks * 512
    return private + sum(segments.values())


def watch(command: Command, output: Path) -> tuple[float, int]:
    """Runs a command, and gives its time and its peak of memory."""
    peak = 0
    os.sync()
    started = time.perf_counter()
    with output.open("wb") as sink, subprocess.Popen(command, stdout=sink) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):  # Something closed or ended during the look.
                peak = max(peak, memory_of(process.pid))
            time.sleep(0.1)
    if process.returncode != 0:
        sys.exit("the sort failed")
    return time.perf_counter() - started, peak


def shuffle_delay_ms(trace: Path) -> float:
    spans = [event for event in json.loads(trace.read_text()) if "dur" in event]
    last_map = max(span["ts"] + span["dur"] for span in spans if span["name"] == "map")
    first_reduce = min(span["ts"] for span in spans if span["name"] == "reduce")
    return float(first_reduce - last_map) / 1000


def in_memory(folder: Path) -> float:
    files = Files(folder, GB)
    ours = median_of(RUNS, lambda: files.time(files.sort))
    files.validate()
    gnu: Command = ["env", "LC_ALL=C", "sort", "--parallel=2", "-S", "8G", files.input]
    theirs = median_of(RUNS, lambda: files.time(gnu))
    files.validate()
    report("sort of 1 GB, valid", ours, "s")
    report("sort --parallel=2 -S 8G", theirs, "s")
    report("sort: speed-up", theirs / ours, "times", at_least=4)
    return ours


def beyond_the_store(folder: Path, gigabytes: int, store: int, one_gb_time: float) -> None:
    files = Files(folder, gigabytes * GB)
    trace = folder / "trace.json"
    files.output.unlink(missing_ok=True)
    elapsed, peak = watch([*files.sort, "--store-size", str(store), "--trace", trace], files.output)
    files.validate()
    report(f"sort of {gigabytes} GB in a store of {store / 2**20:.0f} MiB, valid", elapsed, "s")
    report("large sort: memory, over the store's size", peak / store, "times", at_most=1.25)
    slowdown = elapsed / gigabytes / one_gb_time
    report("large sort: time per GB, over that of 1 GB", slowdown, "times", at_most=2)
    report("large sort: last map to first reduce", shuffle_delay_ms(trace), "ms", at_most=1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, nargs="?", const=10, metavar="GB", help="default: 10")
    parser.add_argument("--store", type=int, default=4096, metavar="MIB", help="default: 4096")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        one_gb_time = in_memory(Path(scratch))
        if options.large:
            beyond_the_store(Path(scratch), options.large, options.store * 2**20, one_gb_time)


if __name__ == "__main__":
    main()
