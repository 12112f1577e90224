"""Collections: reads in a function, writers in a cluster, and apps/travel on a slow tree.

Its arguments choose among: reads, writers, tree. A policy's name as a further one takes the place
of local.
"""

import contextlib
import json
import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from cluster import LAUNCHERS, deploy
from experiments.slow_network import open_tunnel, switch
from support import ROOT, SAKIA, report

# Each node's parent, and the milliseconds to it.
LINKS = {"b": ("a", 20), "c": ("a", 20), "d": ("b", 5), "e": ("b", 5), "f": ("c", 5), "g": ("c", 5)}
MIX = {"seats_left": 0.45, "photo": 0.40, "search": 0.10, "book": 0.05}
RATE = 40  # Calls a second, at each node that has clients.
FLIGHTS, PHOTOS, PHOTO_SIZE = 50, 50, 5000
EPOCH = 32  # Seconds: the default.


def reads() -> None:
    with tempfile.TemporaryDirectory() as data:
        run = [str(SAKIA), "run", str(ROOT / "bench/apps/reads"), "--data-dir", data]
        subprocess.run(run, check=True)
        spread, small, large = map(
            float, subprocess.check_output([*run, "--entry", "read"]).split()
        )
    report("read of a random one of 400,000 keys", spread / 1000, "us", at_most=2)
    report("read of one key", small / 1000, "us")
    report("read of 10 MB, against one of 100 B", large / small, "x", at_most=1.5)


def writes_a_second(node: Any, keys: list[str], wait: float) -> float:
    """Each key has a client, which calls again as soon as it is answered."""
    warm_up, span = 2, 4
    start = time.monotonic() + warm_up

    def write(key: str) -> int:
        count = 0
        while time.monotonic() < start + span:
            node.call("writers", f"{key} {wait}".encode()).expect(200)
            count += start <= time.monotonic() < start + span
        return count

    with ThreadPoolExecutor(len(keys)) as pool:
        return sum(pool.map(write, keys)) / span


def writers() -> None:
    apart, hot = {}, {}
    for size in (1, 3):
        with LAUNCHERS.Cluster(size, "--executors", 4) as cluster:
            node = deploy(cluster, "writers")
            apart[size] = writes_a_second(node, [str(number) for number in range(36)], 0.1)
            hot[size] = writes_a_second(node, ["hot"] * 36, 0.01)
        report(f"writers of 100 ms on different keys, {size} x 4 executors", apart[size], "/s")
        report(f"writers of 10 ms on one key, {size} x 4 executors", hot[size], "/s")
    report("different keys, 3 nodes against 1", apart[3] / apart[1], "x", at_least=2.5)
    report("one key, 3 nodes against 1", hot[3] / hot[1], "x", at_least=0.8)


def latency_ms(one: str, other: str) -> int:
    """A parent's name is before its child's."""
    if one == other:
        return 0
    parent, ms = LINKS[max(one, other)]
    return ms + latency_ms(parent, min(one, other))


class SlowNetwork(LAUNCHERS.Network):  # type: ignore[misc]
    """Its first two machines, etcd and PostgreSQL, are next to the third, the cloud."""

    def __init__(self, _: bool) -> None:
        super().__init__(False)
        self.tunnels: dict[int, int] = {}

    def add_machine(self) -> Any:
        number = len(self.machines) + 1
        namespace = sys.modules["cluster_network"].new_namespace()
        self.machines.append(machine := LAUNCHERS.Machine(f"10.77.0.{number}", namespace))
        with machine.entered():
            self.tunnels[number] = open_tunnel()
        up = "link set eth0 mtu 60000 up"
        machine.configure("link set lo up", f"address add {machine.ip}/24 dev eth0", up)
        return machine

    @staticmethod
    def delay(one: int, other: int) -> float:
        return latency_ms(*("aaaabcdefg"[number] for number in (one, other))) / 1000


@contextlib.contextmanager
def travel_tree(policy: str) -> Iterator[dict[str, Any]]:
    LAUNCHERS.Network = SlowNetwork
    with LAUNCHERS.Cluster(0, settings={"placement": policy}) as tree:
        cloud = tree.new_node()
        for parent, ms in LINKS.values():
            tree.new_node(parent=parent, latency=f"{ms}ms")
        network = multiprocessing.Process(
            target=switch, args=(tree.network.tunnels, SlowNetwork.delay)
        )
        network.start()
        try:
            for node in tree.nodes:
                node.start()
            cloud.deploy("travel", ROOT / "apps/travel")
            for number in range(FLIGHTS):
                flight = {"param.flight": number, "param.seats": 10**6}
                cloud.call("travel", entry="open_flight", **flight).expect(200)
            for number in range(PHOTOS):
                place = {"param.place": number}
                cloud.call("travel", bytes(PHOTO_SIZE), entry="add_photo", **place).expect(200)
            yield {node.name: node for node in tree.nodes}
        finally:
            network.kill()


@dataclass
class Timed:
    entry: str
    begun: float
    ms: float


class Clients:
    """They call at random, whether or not earlier calls have been answered."""

    def __init__(self, nodes: dict[str, Any]) -> None:
        self.nodes = nodes
        self.dice = random.Random(1)
        self.own = threading.local()
        self.pool = ThreadPoolExecutor(32)

    def call(self, name: str, entry: str) -> Timed:
        node = self.nodes[name]
        connection, used_at = vars(self.own).get(name, (None, 0))
        if not connection or time.monotonic() > used_at + 30:  # The node closes idle ones.
            connection = node.connect()
        vars(self.own)[name] = connection, time.monotonic()
        query = f"param.flight={self.dice.randrange(FLIGHTS)}&param.passenger={self.dice.random()}"
        query += f"&param.place={self.dice.randrange(PHOTOS)}&entry={entry}"
        begun = time.monotonic()
        fields = {"Authorization": f"Bearer {node.token}"}
        connection.request("POST", f"/v1/apps/travel/call?{query}", b"", fields)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RuntimeError(f"a call has failed: {body}")
        return Timed(entry, begun, 1000 * (time.monotonic() - begun))

    def offer(self, names: str, seconds: float) -> list[Timed]:
        calls, due = [], time.monotonic()
        end = due + seconds
        while (due := due + self.dice.expovariate(RATE * len(names))) < end:
            time.sleep(max(due - time.monotonic(), 0))
            [entry] = self.dice.choices(list(MIX), list(MIX.values()))
            calls.append(self.pool.submit(self.call, self.dice.choice(names), entry))
        return [each.result() for each in calls]


def mean_ms(calls: list[Timed]) -> float:
    """By the shares that the functions are meant to have, so that the dice do not count."""
    return sum(
        share * statistics.mean(each.ms for each in calls if each.entry == entry)
        for entry, share in MIX.items()
    )


def predicted_ms(policy: str, names: str, alone: list[Timed], sizes: dict[str, int]) -> float:
    """A function's time is that of a call at the cloud. Only strong writes need a leader."""
    uses = {"seats_left": ["seats"], "photo": ["photos"], "search": ["seats", "searches"]}
    links = [
        {"name": name, "parent": parent, "latency_ms": ms, "bandwidth_mb_s": 125, "storage_mb": 1e6}
        for name, (parent, ms) in LINKS.items()
    ]
    instance = {
        "nodes": [{"name": "a", "speed": 1}, *(link | {"speed": 1} for link in links)],
        "collections": [
            {"name": name, "size_mb": size / 1e6}
            | {"consistency": "strong" if name == "seats" else "eventual"}
            for name, size in sizes.items()
        ],
        "functions": [
            {"name": entry, "time_ms": statistics.mean(e.ms for e in alone if e.entry == entry)}
            | ({"reads": uses[entry]} if entry in uses else {"writes": ["seats"]})
            for entry in MIX
        ],
        "demand": [
            {"function": entry, "node": name, "rate": RATE * share}
            for name in names
            for entry, share in MIX.items()
        ],
    }
    simulate = [str(SAKIA), "simulate", "-", "--policy", policy, "--charge-writes", "--json"]
    [run] = json.loads(subprocess.check_output(simulate, input=json.dumps(instance).encode()))[
        "runs"
    ]
    return float(statistics.mean(s["mean_ms"] for s in run["timeline"] if s["from_s"] > 2 * EPOCH))


def seconds_to_settle(calls: list[Timed]) -> float:
    """Until the last 2 s in which a fifth of some function's reads have left their node."""
    slow: dict[tuple[str, int], list[bool]] = {}
    for each in calls:
        if each.entry in ("seats_left", "photo"):
            slow.setdefault((each.entry, int(each.begun - calls[0].begun) // 2), []).append(
                each.ms > 10
            )
    return 2 * max(
        (at + 1 for (_, at), some in slow.items() if statistics.mean(some) > 0.2), default=0
    )


def tree(policy: str) -> None:
    with travel_tree("cloud-only") as nodes:
        clients = Clients(nodes)
        clients.offer("defg", 10)
        in_cloud = mean_ms(clients.offer("defg", 20))
        alone = clients.offer("aaaa", 15)
    report("cloud-only: mean latency", in_cloud, "ms")

    with travel_tree(policy) as nodes:
        clients = Clients(nodes)
        clients.offer("defg", 2 * EPOCH)
        settled = clients.offer("defg", EPOCH)
        held = nodes["a"].get("/v1/apps/travel")["collections"]
        for each in held:
            print(f"  {each['name']} is at {' '.join(each['holders'])}; leader: {each['leader']}")
        for entry in MIX:
            ms = statistics.mean(each.ms for each in settled if each.entry == entry)
            report(f"{policy}: {entry}", ms, "ms")
        report(f"{policy}: mean latency", mean_ms(settled), "ms")
        report("cloud-only, against that", in_cloud / mean_ms(settled), "x", at_least=5)
        sizes = {each["name"]: each["bytes"] for each in held}
        for name, measured in ((policy, mean_ms(settled)), ("cloud-only", in_cloud)):
            predicted = predicted_ms(name, "defg", alone, sizes)
            report(f"{name}: the simulator's mean", predicted, "ms")
            report(f"{name}: its error", 100 * abs(predicted / measured - 1), "%", at_most=15)

        # The other half of the tree is left for long enough to lose its replicas.
        clients.offer("de", 3 * EPOCH)
        moved = clients.offer("fg", 2.5 * EPOCH)
        report("settled after clients move", seconds_to_settle(moved) / EPOCH, "epochs", at_most=2)


def main() -> None:
    parts = ["reads", "writers", "tree"]
    chosen = sys.argv[1:] or parts
    if "reads" in chosen:
        reads()
    if "writers" in chosen:
        writers()
    if "tree" in chosen:
        tree(next((word for word in chosen if word not in parts), "local"))


if __name__ == "__main__":
    main()
