"""One `sakia run` of 2,000 Python `async` functions that each wait for a second."""

import contextlib
import statistics
import subprocess
import time

from footprint import megabytes
from support import ROOT, SAKIA, Command, report, seconds

COUNT = 2000
RUNS = 3
COMMAND: Command = [SAKIA, "run", ROOT / "bench/apps/sleepers", "--text", str(COUNT)]


def peak_megabytes() -> float:
    """Sampling is slow, so this run is not timed."""
    peak = 0.0
    with subprocess.Popen(COMMAND, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):  # A process has just ended.
                peak = max(peak, megabytes(process.pid, "Pss"))
            time.sleep(0.05)
        assert int(process.communicate()[0]) == sum(range(COUNT))
    return peak


def main() -> None:
    peak = peak_megabytes()
    took = statistics.median(seconds(COMMAND) for _ in range(RUNS))
    report("2,000 Python functions that wait 1 s, whole command", took, "s", at_most=2)
    report("  the memory of all processes, at its peak", peak, "MB", at_most=300)


if __name__ == "__main__":
    main()
