"""What a server writes and computes for one durable request, at one and ten times the steps.

The bytes are all that the server's process writes, with SQLite's pages and its log. The CPU time
is that process's, without the executors. An argument sets the smaller number of steps.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from support import report

from server import Target, empty_sakia

# The entry, what it does, and how many parts it has for each step.
SHAPES = (
    ("chain", "a chain of side_effects", 1),
    ("hold", "the same, with 10 held objects a step", 11),
    ("fan", "a fan-out of strong writers", 1),
)


@dataclass
class Cost:
    megabytes: float
    cpu_seconds: float
    seconds: float


def cost_so_far(server: Target) -> Cost:
    process = Path(f"/proc/{server.pid}")
    written = re.findall(r"wchar: (\d+)", (process / "io").read_text())[0]
    threads = process.glob("task/*/schedstat")
    nanoseconds = sum(int(thread.read_text().split()[0]) for thread in threads)
    return Cost(int(written) / 1e6, nanoseconds / 1e9, time.perf_counter())


def run(
    server: Target, entry: str, steps: int, parts: int, meanwhile: Callable[[], None] | None = None
) -> Cost:
    before = cost_so_far(server)
    path = f"/v1/apps/growth/call?async=true&timeout=10m&entry={entry}"
    request = json.loads(server.request("POST", path, str(steps).encode())[1])["id"]
    if meanwhile:
        meanwhile()
    result = server.request("GET", f"/v1/requests/{request}/result?wait=5m")
    assert result == (200, str(steps * parts).encode()), result
    after = cost_so_far(server)
    return Cost(
        after.megabytes - before.megabytes,
        after.cpu_seconds - before.cpu_seconds,
        after.seconds - before.seconds,
    )


def write_beside_a_fan_out(server: Target, steps: int) -> None:
    waits = []

    def write() -> None:
        while server.get("/v1/status")["requests"]["active"] > 0:
            started = time.perf_counter()
            assert server.request("POST", "/v1/apps/growth/call?entry=other")[0] == 200
            waits.append(time.perf_counter() - started)
            time.sleep(0.01)

    run(server, "fan", steps, 1, write)
    report("another writer beside the fan-out, median", 1e3 * sorted(waits)[len(waits) // 2], "ms")
    report("another writer beside the fan-out, longest", 1e3 * max(waits), "ms")


def main() -> None:
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    with empty_sakia() as server:
        server.deploy("growth")
        for entry, name, parts in SHAPES:
            run(server, entry, 10, parts)
            small, large = (run(server, entry, count, parts) for count in (steps, 10 * steps))
            print(name)
            for count, cost in ((steps, small), (10 * steps, large)):
                report(f"  {count} steps, written", cost.megabytes, "MB")
                report(f"  {count} steps, CPU time", cost.cpu_seconds, "s")
                report(f"  {count} steps, time", cost.seconds, "s")
            ratio = large.megabytes / small.megabytes
            report(f"  {entry}: bytes for ten times the steps", ratio, "times", at_most=12)
            ratio = large.cpu_seconds / small.cpu_seconds
            report(f"  {entry}: CPU time for ten times the steps", ratio, "times")
        write_beside_a_fan_out(server, 10 * steps)


if __name__ == "__main__":
    main()
