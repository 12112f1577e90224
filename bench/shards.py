"""How one app's small calls divide among a server's shards, and what that costs.

Few cores cannot show a speed-up, so it measures CPU time: of each thread, and for each call.
"""

import statistics
from dataclasses import dataclass
from pathlib import Path

from footprint import cpu_seconds
from support import report

from server import CALL, ROUNDS, Target, empty_sakia

SECONDS = 3


@dataclass
class Round:
    rate: float
    micros: float  # Of CPU time for a call, in the server and its executors.
    busiest: float  # That thread's share of the server's own CPU time.


def thread_times(pid: int) -> dict[str, int]:
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return {file.parent.name: int(file.read_text().split()[0]) for file in files}


def measure(server: Target) -> Round:
    threads, total = thread_times(server.pid), cpu_seconds(server.pid)
    load = server.wrk(CALL, 64, SECONDS)
    spent = [time - threads.get(name, 0) for name, time in thread_times(server.pid).items()]
    micros = 1e6 * (cpu_seconds(server.pid) - total) / load.answers
    return Round(load.rate, micros, max(spent) / sum(spent))


def main() -> None:
    with empty_sakia("shards = 1") as one, empty_sakia("shards = 4") as four:
        for server in (one, four):
            server.deploy("chain")
            measure(server)
        rounds = [(measure(one), measure(four)) for _ in range(ROUNDS)]
        for server in (one, four):
            assert server.get("/v1/apps/chain")["requests"]["failed"] == 0
    median = statistics.median
    for name, found in zip(("1 shard", "4 shards"), zip(*rounds, strict=True), strict=True):
        report(f"calls on 64 connections, with {name}", median(x.rate for x in found), "/s")
        report("  CPU time for a call, with executors", median(x.micros for x in found), "us")
        share = 100 * median(x.busiest for x in found)
        report("  the busiest thread's share", share, "%", at_most=35 if "4" in name else None)
    cost = median(many.micros / few.micros for few, many in rounds)
    report("CPU time for a call, 4 shards against 1", cost, "x", at_most=1.3)


if __name__ == "__main__":
    main()
