"""What the runtime itself costs: time to start, CPU and memory at rest, memory in a long chain."""

import contextlib
import subprocess
import time

from support import ROOT, SAKIA, Command, median_of, process_tree, report, seconds

APP = ROOT / "bench/apps/chain"


def megabytes(pid: int, field: str) -> float:
    """Of all its processes. `Pss` counts a shared page once; `Rss`, in each one that maps it."""
    files = [process / "smaps_rollup" for process in process_tree(pid)]
    lines = [line for file in files for line in file.read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    files = [file for process in process_tree(pid) for file in process.glob("task/*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def idle() -> None:
    command: Command = [SAKIA, "run", APP, "--stream"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        process.stdin.write(b"x\n")
        process.stdin.flush()
        assert process.stdout.read(1) == b"x"
        before, rest = cpu_seconds(process.pid), 5
        time.sleep(rest)
        report("idle CPU", 100 * (cpu_seconds(process.pid) - before) / rest, "% core", at_most=0.5)
        report("idle memory, all processes (PSS)", megabytes(process.pid, "Pss"), "MB", at_most=30)
        report("  with shared pages counted in each (RSS)", megabytes(process.pid, "Rss"), "MB")


def peak_megabytes(hops: int) -> float:
    command = [str(part) for part in (SAKIA, "run", APP, "--entry", "ping", "--text", hops)]
    peak = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):  # It is just ending.
                peak = max(peak, megabytes(process.pid, "Pss"))
            time.sleep(0.02)
        assert process.stdout and process.stdout.read() == b"done"
    return peak


def main() -> None:
    subprocess.run([SAKIA, "check", APP], check=True, capture_output=True)
    start = median_of(21, lambda: seconds([SAKIA, "run", APP, "--text", "x"]))
    report("sakia run of a cached trivial app", 1e3 * start, "ms", at_most=50)
    idle()
    short, long = peak_megabytes(500_000), peak_megabytes(5_000_000)
    report("peak memory, 5 million hops of 1 KiB", long, "MB")
    report("  against 500,000 hops", long / short, "x", at_most=1.2)


if __name__ == "__main__":
    main()
