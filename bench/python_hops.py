"""A hop between Python functions, each of which reads 1 KiB and sends a new object of that size."""

import subprocess

from support import ROOT, SAKIA, Command, median_of, report, seconds

HOPS = 200_000
RUNS = 5


def chain(hops: int) -> Command:
    return [SAKIA, "run", ROOT / "bench/apps/python_chain", "--text", str(hops)]


def main() -> None:
    # The chain replies with the nanoseconds from its first function to its last.
    hop = median_of(RUNS, lambda: int(subprocess.check_output(chain(HOPS))) / HOPS)
    report("hop between Python functions", hop / 1000, "us", at_most=14)
    whole = median_of(RUNS, lambda: seconds(chain(0)))
    report("sakia run of a Python app, whole command", whole * 1000, "ms")


if __name__ == "__main__":
    main()
