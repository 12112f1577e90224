"""Real nodes on loopback, with etcd and PostgreSQL: what it costs to go from one to another.

Its arguments choose among: hops, paths, fans, local, calls, failover.
"""

import contextlib
import functools
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from support import ROOT, SAKIA, report

from server import CALL, Target

SIZES = {
    "10 B": 10,
    "1 kB": 10**3,
    "100 kB": 10**5,
    "1 MB": 10**6,
    "10 MB": 10**7,
    "100 MB": 10**8,
}
TURNS = 7  # Of two measurements that are compared.
WARM_UP = 2  # Rounds that start executors and touch fresh pages.
CORES = sorted(os.sched_getaffinity(0))
median = statistics.median


def launchers(name: str = "cluster_support") -> Any:
    """A module with which tests start clusters. Its folder has another `support`."""
    own = sys.modules.pop("support")
    sys.path.insert(0, str(ROOT / "tests/support"))
    module = importlib.import_module(name)
    sys.path.pop(0)
    sys.modules["support"] = own
    return module


LAUNCHERS = launchers()


def deploy(cluster: Any, app: str) -> Any:
    """Gives its coordinator. That would change if a node did not know of the others yet."""
    LAUNCHERS.wait_until(
        lambda: all(len(n.get("/v1/status")["nodes"]) == len(cluster.nodes) for n in cluster.nodes),
        "all nodes know each other",
    )
    cluster.nodes[0].deploy(app, ROOT / "bench/apps" / app)
    return cluster.owner_of(app)


@dataclass
class Take:
    node: str
    start: float  # Microseconds, as all times here.
    end: float
    size: int


@dataclass
class Round:
    home: str  # Where it was filled.
    gatherer: str
    filled: float
    takes: list[Take]
    gathered: float

    @staticmethod
    def parse(line: str) -> "Round":
        gather, *takes = (part.split() for part in line.split(","))
        return Round(
            takes[0][0],
            gather[0],
            int(takes[0][1]) / 1e3,
            [Take(take[2], int(take[3]) / 1e3, int(take[5]) / 1e3, int(take[6])) for take in takes],
            int(gather[1]) / 1e3,
        )

    @property
    def away(self) -> list[Take]:
        return [take for take in self.takes if take.node != self.home and take.size > 0]

    @property
    def fan_out(self) -> float:
        return max(take.start for take in self.takes if take.size > 0) - self.filled

    @property
    def fan_in(self) -> float:
        return self.gathered - max(take.end for take in self.takes)


class Pair:
    """Two nodes that forward as soon as their executors are all taken."""

    def __init__(self, cluster: Any) -> None:
        self.cluster = cluster
        self.home = deploy(cluster, "spread")
        # The other node loads the code, and both start their executors.
        LAUNCHERS.wait_until(
            lambda: self.call(20, out=10, back=10, width=32)[-1].away, "both nodes take work"
        )

    def call(self, rounds: int, **params: int) -> list[Round]:
        query = {f"param.{name}": value for name, value in params.items()}
        answer = self.home.call("spread", b"0", **query, **{"param.rounds": rounds}).expect(200)
        return [Round.parse(line) for line in answer.body.decode().splitlines()]

    def count(self, name: str) -> int:
        return sum(int(node["cluster"][name]) for node in self.home.get("/v1/status")["nodes"])

    def rounds(self, count: int, away: int, **params: int) -> list[Round]:
        """Those that began and ended at home, and in which `away` takes got bytes elsewhere."""
        before = self.count("forwarded_invocations")
        every = self.call(WARM_UP + count, **params)
        at_home = [one for one in every[WARM_UP:] if one.home == one.gatherer == self.home.name]
        forced = [one for one in at_home if len(one.away) == away]
        assert 2 * len(forced) > count, f"{len(forced)} of {count} rounds used both nodes"
        assert self.count("forwarded_invocations") - before >= away * len(forced)
        return forced

    def hop(self, size: int) -> float:
        """From the end of a function on one node to the start of the next on the other."""
        rounds = self.rounds(rounds_for(size), 1, out=size, back=10, width=2, decoys=1)
        return median(one.fan_out for one in rounds)


def rounds_for(size: int) -> int:
    return max(9, min(300, 5 * 10**7 // size))


@contextlib.contextmanager
def pair(
    executors: int, *options: str, secure: bool = True, cores: Sequence[int] = (), **settings: str
) -> Iterator[Pair]:
    """With `cores`, each node stays on one of them, with its executors."""
    settings["forward_after"] = "0s"
    with LAUNCHERS.Cluster(
        0,
        "--executors",
        executors,
        *options,
        settings=settings,
        secure=secure,
        namespaces=False,
        env={"SAKIA_SANDBOX": "off"},  # Functions read their node's name from its environment.
    ) as cluster:
        for allowed in [[core] for core in cores] or [CORES, CORES]:
            os.sched_setaffinity(0, allowed)
            node = cluster.new_node()
            node.env["TEST_NODE"] = node.name
            node.start()
        os.sched_setaffinity(0, CORES)
        yield Pair(cluster)


def raw_tcp(size: int, cores: Sequence[int] = ()) -> float:
    """Asking for so many bytes and getting them, between two processes with blocking sockets."""
    program = SAKIA.parents[1] / "bench/wire"
    return float(subprocess.check_output([program, "--raw", *map(str, (size, *cores))]))


def compared(base: Callable[[], float], ours: Callable[[], float]) -> tuple[float, float, float]:
    """The medians of both, and of their ratio. They take turns, since the machine drifts."""
    turns = [(base(), ours()) for _ in range(TURNS)]
    bases, ourses = zip(*turns, strict=True)
    return median(bases), median(ourses), median(our / its for its, our in turns)


def against_tcp(name: str, cores: Sequence[int], *, secure: bool) -> None:
    large = SIZES["100 MB"]
    with pair(1, secure=secure, cores=cores) as nodes:
        raw, ours, ratio = compared(lambda: raw_tcp(10, cores), lambda: nodes.hop(10))
        report(f"hop of 10 B, {name}", ours, "us")
        report("  a raw TCP round trip", raw, "us")
        report("  against that", ratio, "x", at_most=2)

        raw, ours, ratio = compared(lambda: raw_tcp(large, cores), lambda: nodes.hop(large))
        assert nodes.count("fetched_bytes") >= TURNS * large
        report(f"hop of 100 MB, {name}", ours / 1e3, "ms")
        report("  raw TCP", raw / 1e3, "ms")
        report("  of its throughput", 100 / ratio, "%", at_least=None if secure else 80)


def hops() -> None:
    # Left alone, the kernel may run both ends of a connection on one core, as no two machines do.
    apart = (CORES[0], CORES[-1])
    against_tcp("a core for each node", apart, secure=False)
    against_tcp("a core for each node, with TLS", apart, secure=True)
    against_tcp("shared cores", (), secure=False)

    with pair(8) as nodes:
        rounds = nodes.rounds(1000, 8, out=10, back=10, width=16)
        whole = median(one.gathered - one.filled for one in rounds)
        report("1 > 16 > 1, with 8 on another node", whole, "us", at_most=1000)


def paths() -> None:
    """The paper's ablation. An object overflows only if it is larger than the smallest store."""
    no_room = ["--store-size", "64KiB", "--spill-quota", "0"]
    ways: dict[str, tuple[list[str], str, str | None]] = {
        "through PostgreSQL": (no_room, "0", "overflowed_bytes"),
        "direct": ([], "0", "fetched_bytes"),
        "riding along": ([], "1MiB", None),
    }
    for way, (options, ride_size, counter) in ways.items():
        with pair(1, *options, ride_size=ride_size) as nodes:
            for name in ("100 kB", "1 MB") if options else ("1 kB", "100 kB", "1 MB"):
                before = nodes.count(counter or "fetched_bytes")
                report(f"hop of {name}, {way}", nodes.hop(SIZES[name]), "us")
                moved = nodes.count(counter or "fetched_bytes") - before
                assert 2 * moved > rounds_for(SIZES[name]) * SIZES[name] if counter else not moved


def fans() -> None:
    with pair(4) as nodes:
        for name, size in SIZES.items():
            count, before = rounds_for(size), nodes.count("fetched_bytes")
            rounds = nodes.rounds(count, 4, out=size, back=10, width=8)
            assert nodes.count("fetched_bytes") - before <= (WARM_UP + count) * size, "sent twice"
            report(f"fan-out of {name} to 8, 4 away", median(r.fan_out for r in rounds), "us")
        for name, size in SIZES.items():
            rounds = nodes.rounds(rounds_for(8 * size), 4, out=10, back=size, width=8)
            report(f"fan-in of {name} each from 8, 4 away", median(r.fan_in for r in rounds), "us")


def chain(server: Any, through: str, length: int) -> float:
    query = {"entry": "hop", "param.through": through}
    words = server.call("spread", str(length).encode(), **query).expect(200).body.split()
    assert words[0] == words[2], words
    return (int(words[3]) - int(words[1])) / 1e3 / length


def local() -> None:
    with LAUNCHERS.Server() as alone, LAUNCHERS.Cluster(3, namespaces=False) as cluster:
        alone.deploy("spread", ROOT / "bench/apps/spread")
        home = deploy(cluster, "spread")
        for kind, bucket, length in (("immediate", "in_place", 10**6), ("by_set", "joined", 10**5)):
            one, three, ratio = compared(
                functools.partial(chain, alone, bucket, length),
                functools.partial(chain, home, bucket, length),
            )
            report(f"local hop through {kind}, in a cluster of 3", three, "us")
            report("  on a lone server", one, "us")
            report("  against that", ratio, "x", at_most=1.1)
        for node in home.get("/v1/status")["nodes"]:
            assert not node["cluster"]["forwarded_invocations"] + node["cluster"]["placed_requests"]


def calls() -> None:
    """HTTP calls at an app's owner, and through a gateway that passes them on under TLS."""
    with LAUNCHERS.Server() as alone, LAUNCHERS.Cluster(["gateway", ""], namespaces=False) as both:
        servers = (alone, *reversed(both.nodes))
        for one in servers[:2]:
            one.deploy("chain", ROOT / "bench/apps/chain")
        targets = [Target(one.port, one.process.pid, one.folder, one.token) for one in servers]
        turns = [[(t.wrk(CALL, 64, 1), t.wrk(CALL, 1, 1)) for t in targets] for _ in range(5)]
    for place, where in enumerate(("on a lone server", "at the owner", "through a gateway")):
        report(f"calls {where}", median(turn[place][0].rate for turn in turns), "/s")
        report("  one at a time, p50", median(turn[place][1].p50 for turn in turns), "us")
        if place > 0:
            share = median(turn[place][0].rate / turn[0][0].rate for turn in turns)
            report("  of the lone server's rate", 100 * share, "%")


def failover() -> None:
    times = []
    with LAUNCHERS.Cluster(3, namespaces=False) as cluster:
        deploy(cluster, "chain")
        for _ in range(3):
            victim = cluster.owner_of("chain")
            gateway = next(node for node in cluster.nodes if node is not victim)
            assert gateway.call("chain", b"x").expect(200).body == b"x"
            killed = time.perf_counter()
            victim.kill()
            while (answer := gateway.call("chain", b"y")).status == 503:
                assert time.perf_counter() < killed + 60, answer.body
            times.append(time.perf_counter() - killed)
            assert answer.expect(200).body == b"y" and cluster.owner_of("chain") is not victim
            victim.start()
            time.sleep(3)  # It takes the app back.
    report("from killing a coordinator to an answer, worst of 3", max(times), "s", at_most=5)


def main() -> None:
    tempfile.tempdir = str(SAKIA.parents[1])  # /tmp may be memory, and PostgreSQL syncs.
    parts = {part.__name__: part for part in (hops, paths, fans, local, calls, failover)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
