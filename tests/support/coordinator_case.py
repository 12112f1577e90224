"""A cluster with the app `owned`, and load on it, for tests of its coordinators."""

import contextlib
import functools
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster_case import ClusterCase, insist
from cluster_support import SETTLING, Cluster
from support import APPS, PATIENCE, wait_until

FILES = {file.name: file.read_text() for file in (APPS / "owned").iterdir() if file.is_file()}
SECOND = FILES | {"owned.py": FILES["owned.py"].replace('"first"', '"second"')}
COORDINATOR = "gateway coordinator worker"


def submit(node, name):
    return node.call("owned", name.encode(), {"Idempotency-Key": name}, **{"async": "true"})


def await_line(node, text, count=1):
    wait_until(lambda: node.log().count(text) >= count, f"{node} logs {text!r}", SETTLING)


class Load:
    """Keyed async calls through one node, each repeated until it is acknowledged."""

    def __init__(self, test, gateway):
        self.test, self.gateway = test, gateway
        self.acknowledged = {}
        self._stopping = threading.Event()
        test.addCleanup(self._stopping.set)
        self._turns = {prefix: threading.Lock() for prefix in "xy"}
        self._loops = [test.pool.submit(self._run, prefix) for prefix in "xy"]
        self.await_progress()

    def _run(self, prefix):
        for name in (f"{prefix}{number}" for number in itertools.count()):
            if self._stopping.wait(0.03):
                return
            with self._turns[prefix]:
                answer = insist(functools.partial(submit, self.gateway, name))
                self.acknowledged[name] = answer.expect(202).json()["id"]

    @contextlib.contextmanager
    def at_rest(self):
        """Meanwhile none of its requests runs."""
        with self._turns["x"], self._turns["y"]:
            for request in self.acknowledged.values():
                self.gateway.result(request).expect(200)
            yield

    def await_progress(self):
        goal = len(self.acknowledged) + 10

        def has_gone_on():
            for loop in self._loops:
                if loop.done():
                    loop.result()
            return len(self.acknowledged) >= goal

        wait_until(has_gone_on, "calls are acknowledged", SETTLING)

    def finish(self):
        self.await_progress()
        self._stopping.set()
        for loop in self._loops:
            loop.result(PATIENCE)
        test, gateway = self.test, self.gateway
        for name, request in self.acknowledged.items():
            test.assertEqual(gateway.result(request).expect(200).body.decode(), f"{name}+")
            test.assertEqual(submit(gateway, name).expect(202).json()["id"], request)
        events = Counter(b" ".join(test.firings(gateway, "owned")).decode().split())
        kinds = ("batch", "window")
        test.assertEqual(events, Counter(f"{k}:{n}" for k in kinds for n in self.acknowledged))


class CoordinatorCase(ClusterCase):
    def start_cluster(self, coordinators, **options):
        """With the app deployed, and a gateway that nothing happens to."""
        self.pool = ThreadPoolExecutor()
        self.addCleanup(self.pool.shutdown, wait=False)
        roles = ["gateway", *[COORDINATOR] * coordinators]
        self.cluster = self.enterContext(Cluster(roles, shared=self.folder, **options))
        self.gateway = self.cluster.nodes[0]
        self.gateway.deploy("owned", FILES)
        return self.cluster.owner_of("owned")

    def heir_of(self, former):
        wait_until(lambda: self.cluster.owner_of("owned") is not former, "it moves", SETTLING)
        return self.cluster.owner_of("owned")

    def starts_at(self, gate):
        file = self.folder / f"{gate}.starts"
        return file.read_text().split() if file.exists() else []

    def await_starts(self, gate, count=1):
        wait_until(lambda: len(self.starts_at(gate)) >= count, f"{gate} has begun", SETTLING)

    def hold(self, gate, entry="hold"):
        """A durable request that runs until the gate is opened."""
        request = self.gateway.submit("owned", bytes(self.folder / gate), entry=entry)
        self.await_starts(gate)
        return request

    def call_and_hold(self, gate, headers=None):
        call = self.pool.submit(
            self.gateway.call, "owned", bytes(self.folder / gate), headers or {}, entry="hold"
        )
        self.await_starts(gate)
        return call

    def open(self, *gates):
        for gate in gates:
            (self.folder / gate).touch()

    def version(self):
        return insist(lambda: self.gateway.call("owned", entry="version")).expect(200).body
