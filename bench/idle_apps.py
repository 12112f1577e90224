"""What idle apps cost a busy one in a cluster. Its argument is their number, by default 1,000.

One cluster is measured before the idle apps are deployed, with them, and after their deletion.
Each turn is compared with one on a lone server, since the machine drifts. What the nodes spend at
rest slows that server too, so it is reported apart. SAKIA_BENCH_TURNS shortens a run.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cluster import LAUNCHERS, deploy, median
from support import ROOT, SAKIA, report

from server import CALL, Target

TURNS = int(os.environ.get("SAKIA_BENCH_TURNS", "7"))
REST = 5  # Seconds.

SOURCE = "import sakia\n@sakia.function\ndef echo(ctx):\n    ctx.reply(ctx.input())\n"
MANIFEST = 'source = "app.py"\nentry = "echo"\nfunctions.echo = {}\nidle = "1s"\n'


def target_of(server: Any) -> Target:
    return Target(server.port, server.process.pid, server.folder, server.token)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def measure(cluster: Any, alone: Target) -> tuple[float, float, float]:
    """The busy app's rate, that against the lone server's, and the nodes' CPU share at rest."""
    time.sleep(REST)  # Executors and standbys finish.
    pids = [node.process.pid for node in cluster.nodes]
    before = sum(map(cpu_seconds, pids))
    time.sleep(REST)
    at_rest = (sum(map(cpu_seconds, pids)) - before) / REST
    owner = target_of(cluster.owner_of("chain"))
    turns = [(alone.wrk(CALL, 64, 1).rate, owner.wrk(CALL, 64, 1).rate) for _ in range(TURNS)]
    return median(ours for _, ours in turns), median(ours / its for its, ours in turns), at_rest


def for_each(names: list[str], step: Callable[[str], object]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step, names))


def main() -> None:
    tempfile.tempdir = str(SAKIA.parents[1])  # /tmp may be memory, and PostgreSQL syncs.
    names = [f"idle-{number}" for number in range(int(sys.argv[1]) if sys.argv[1:] else 1000)]
    with LAUNCHERS.Server() as server, LAUNCHERS.Cluster(3, namespaces=False) as cluster:
        server.deploy("chain", ROOT / "bench/apps/chain")
        gateway, alone = deploy(cluster, "chain"), target_of(server)

        def add(name: str) -> None:
            gateway.deploy(name, {"sakia.toml": f'name = "{name}"\n{MANIFEST}', "app.py": SOURCE})
            gateway.call(name, b"x", {"Idempotency-Key": "first"}).expect(200)

        before = measure(cluster, alone)
        for_each(names, add)
        assert len(gateway.get("/v1/apps")["apps"]) == len(names) + 1
        rate, share, at_rest = measure(cluster, alone)
        for_each(names, lambda name: gateway.request("DELETE", f"/v1/apps/{name}").expect(204))
        after = measure(cluster, alone)

    report("calls of one app in a cluster of 3", (before[0] + after[0]) / 2, "/s")
    report(f"  beside {len(names):,} idle apps", rate, "/s")
    report("  it loses", 100 * (1 - 2 * share / (before[1] + after[1])), "%", at_most=5)
    report("CPU of the 3 nodes at rest", 100 * before[2], "% of a core")
    report(f"  with {len(names):,} idle apps", 100 * at_rest, "% of a core")


if __name__ == "__main__":
    main()
