"""How one app's durable keyed calls divide among three nodes that all get calls.

Few cores cannot show a speed-up, so it measures the CPU time of each node with its executors.
"""

import itertools
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cluster import LAUNCHERS, deploy
from durable import load
from footprint import cpu_seconds
from support import SAKIA, report

from server import ROUNDS, TOKEN, Target

PATH = "/v1/apps/steps/call"


def measure(nodes: list[Target], firsts: Iterator[int]) -> tuple[float, float]:
    """Gives the rate, and the busiest node's share."""
    before = [cpu_seconds(node.pid) for node in nodes]
    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, node, PATH, next(firsts)) for node in nodes]
    spent = [cpu_seconds(node.pid) - start for node, start in zip(nodes, before, strict=True)]
    return sum(one.result().rate for one in loads), 100 * max(spent) / sum(spent)


def target_for(node: Any) -> Target:
    return Target(node.port, node.process.pid, node.folder, node.token)


def main() -> None:
    tempfile.tempdir = str(SAKIA.parents[1])  # /tmp may be memory, and PostgreSQL syncs.
    with LAUNCHERS.Cluster(0, namespaces=False) as cluster:
        for _ in range(3):
            node = cluster.new_node()
            node.token = node.env["SAKIA_TOKEN"] = TOKEN
            node.start()
        home = deploy(cluster, "steps")
        nodes = [target_for(node) for node in cluster.nodes]
        firsts = itertools.count(10**8, 10**8)
        measure(nodes, firsts)
        LAUNCHERS.wait_until(
            lambda: cluster.logs().count("following the version") >= 2, "the others follow"
        )
        rounds = [measure(nodes, firsts) for _ in range(ROUNDS)]
        assert home.get("/v1/apps/steps")["requests"]["failed"] == 0
    rates, shares = zip(*rounds, strict=True)
    report("durable keyed calls at 3 nodes", statistics.median(rates), "/s")
    report(
        "  the busiest node's share of their CPU time", statistics.median(shares), "%", at_most=42
    )


if __name__ == "__main__":
    main()
