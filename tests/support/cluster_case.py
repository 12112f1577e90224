"""What tests of whole clusters check, and the load that they put on them."""

import functools
import http.client
import itertools
import random
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster_support import SETTLING, Cluster
from support import PATIENCE, ROOT, TestCase, wait_until

SORT = ROOT / "apps/sort"
ADSTREAM = ROOT / "apps/adstream"
CHECK = runpy.run_path(str(ADSTREAM / "check.py"))


def busy_cluster(nodes=3, *options, **more):
    """One in which a request's second invocation already goes to another node."""
    return Cluster(nodes, "--executors", 1, *options, settings={"forward_after": "0s"}, **more)


def figures_of(node):
    return next(each for each in node.get("/v1/status")["nodes"] if each["self"])


def nodes_that_ran(node, request, function):
    attempts = node.get(f"/v1/requests/{request}")["attempts"]
    return {each["node"] for each in attempts if each["function"] == function and not each["error"]}


def insist(call):
    """Repeats a call that is safe to repeat while it gets 503 or no answer, as clients do."""
    deadline = time.monotonic() + 2 * SETTLING
    while True:
        try:
            answer = call()
            if answer.status != 503 or time.monotonic() > deadline:
                return answer
        except (ConnectionError, http.client.HTTPException):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


@functools.cache
def records(megabytes):
    """Random records, and the same in order."""
    data = random.Random(megabytes).randbytes(megabytes * 1_000_000)
    each = (data[at : at + 100] for at in range(0, len(data), 100))
    return data, b"".join(sorted(each, key=lambda record: record[:10]))


@functools.cache
def ad_events():
    """Three chunks' worth of events, which span 20 s, and their counts."""
    generate = [sys.executable, ADSTREAM / "generate.py", "20000", "--malformed", "0.001"]
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run(generate, stdout=file, check=True)
        return Path(file.name).read_bytes(), CHECK["count_events"](Path(file.name))


class Traffic:
    """Sorts and streams ad events through one node, without a break, until `finish`."""

    def __init__(self, test, gateway):
        self.test, self.gateway = test, gateway
        self.sorts, self.batches = [], []  # The IDs of those that have ended.
        self._stopping = threading.Event()
        gateway.deploy("sort", SORT)
        gateway.deploy("adstream", ADSTREAM)
        pool = ThreadPoolExecutor()
        test.addCleanup(pool.shutdown, wait=False)
        test.addCleanup(self._stopping.set)
        self._loops = [pool.submit(self._repeat, step) for step in (self._sort, self._stream)]
        self.await_progress()

    def _repeat(self, step):
        for number in itertools.count():
            if self._stopping.wait(0.05):
                return
            step(number)

    def _call(self, app, number, body):
        key = {"Idempotency-Key": str(number)}
        return insist(lambda: self.gateway.call(app, body, key)).expect(200)

    def _sort(self, number):
        data, in_order = records(9)
        answer = self._call("sort", number, data)
        assert answer.body == in_order, f"sort {number} is wrong"
        self.sorts.append(answer.headers["Sakia-Request-Id"])

    def _stream(self, number):
        """Each batch has the same events, 100 s later."""
        events = ad_events()[0].replace(b'_time":17000000', b'_time":1700%04d' % number)
        self.batches.append(self._call("adstream", number, events).headers["Sakia-Request-Id"])

    def await_progress(self):
        """Until a call to each app that starts from now on has ended."""
        sorts, batches = len(self.sorts) + 2, len(self.batches) + 2

        def has_gone_on():
            for loop in self._loops:
                if loop.done():
                    loop.result()
            return len(self.sorts) >= sorts and len(self.batches) >= batches

        wait_until(has_gone_on, "both apps answer", 3 * SETTLING)

    def finish(self):
        """Checks that each event has counted exactly once, and that no window has fired twice."""
        self.await_progress()
        self._stopping.set()
        for loop in self._loops:
            loop.result(PATIENCE)
        results = self.test.write("results", b"".join(self.test.firings(self.gateway, "adstream")))
        wanted = Counter()
        for number in range(len(self.batches)):
            for place, count in ad_events()[1].items():
                is_window = isinstance(place, tuple)
                wanted[(place[0] + 100_000 * number, place[1]) if is_window else place] += count
        found = CHECK["count_results"](results)[0]
        self.test.assertEqual(dict(found - wanted), {}, "these were counted too often")
        self.test.assertEqual(dict(wanted - found), {}, "these were lost")


class ClusterCase(TestCase):
    def firings(self, node, app):
        """Drains the app, and gives the results of its cross-request firings, oldest first."""
        insist(lambda: node.request("POST", f"/v1/apps/{app}/drain?timeout=60s")).expect(204)
        page = node.get("/v1/requests", app=app, limit=1000)
        listed = page["requests"]
        while page.get("next"):
            page = node.get("/v1/requests", app=app, limit=1000, before=page["next"])
            listed += page["requests"]
        ids = [request["id"] for request in reversed(listed) if request["kind"] == "firing"]
        return [insist(functools.partial(node.result, each)).expect(200).body for each in ids]

    def assert_all_is_freed(self, cluster):
        def left_on(node):
            figures = figures_of(node)
            now = figures["store"] | figures["requests"] | figures["cluster"]
            names = ("used_bytes", "spilled_bytes", "objects", "active")
            names += ("guest_requests", "guest_invocations", "kept_objects")
            return {name: now[name] for name in names if now[name]}

        for node in cluster.nodes:
            if not node.is_running:
                continue
            try:
                wait_until(lambda node=node: not left_on(node), "it is empty", SETTLING)
            except AssertionError:
                self.fail(f"{node} still has {left_on(node)}")
