"""Keeps all shards of a server busy with everything at once, and stops it in the midst."""

import contextlib
import http.client
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from edge_support import edge_server, visit
from partitions_case import apart, origin_of
from support import TestCase, wait_until

ROUNDS = 6  # Of each step, at least.
REPORTS = ("/v1/status", "/v1/apps", "/v1/apps/apart", "/v1/requests?limit=20", "/metrics")


class AllAtOnce(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(edge_server("--shards", 4))
        self.server.deploy("apart", apart())
        self.origins, self.rounds = set(), Counter()
        self.stopping = threading.Event()

    def check(self, answer):
        if answer.status != 503:  # The app may be paused.
            self.origins.add(origin_of(answer.expect(200).headers["Sakia-Request-Id"]))

    def call(self, number):
        self.check(self.server.call("apart", b"%d" % number))

    def keyed_call(self, number):
        self.check(self.server.call("apart", b"x", {"Idempotency-Key": str(number)}))

    def children(self, _):
        self.check(self.server.call("apart", b"4", entry="fib"))

    def visit(self, _):
        self.assertIn(visit(self.server, "/apart").status, (200, 503))

    def retry(self, _):
        path = f"/v1/requests/{self.server.submit('apart', b'x', entry='ask')}"
        self.server.get(path)
        self.server.request("DELETE", path).expect(200)
        self.server.request("POST", f"{path}/retry").expect(202)
        self.server.request("POST", f"{path}/buckets/review?key=verdict", b"yes").expect(204)
        self.assertIn(b"yes", self.server.request("GET", f"{path}/result?wait=2m").body)
        self.server.request("GET", f"{path}/events").expect(200)

    def deploy(self, number):
        self.server.deploy("apart", apart(f"v{number}"))
        self.stopping.wait(0.5)

    def deploy_and_delete(self, number):
        files = apart(f"v{number}")
        files["sakia.toml"] = (
            files["sakia.toml"].replace(b'"apart"', b'"other"').replace(b"/apart", b"/other")
        )
        self.server.deploy("other", files)
        for _ in range(4):
            self.server.submit("other", b"x", entry="ask")
        self.server.request("DELETE", "/v1/apps/other").expect(204)

    def pause(self, _):
        for is_paused in (True, False):
            self.server.request("PATCH", "/v1/apps/apart", {"paused": is_paused}).expect(200)
        self.stopping.wait(0.5)

    def report(self, _):
        for path in REPORTS:
            self.server.request("GET", path).expect(200)

    def repeat(self, step):
        try:
            for number in itertools.count():
                step(number)
                self.rounds[step.__name__] += 1
        except (AssertionError, OSError, http.client.HTTPException):
            if not self.stopping.is_set():
                raise

    def test_calls_keys_deploys_pauses_lists_and_a_stop(self):
        steps = [self.call, self.keyed_call] * 3  # Three clients race for each key.
        steps += [self.children, self.visit, self.retry, self.report]
        steps += [self.deploy, self.deploy_and_delete, self.pause]
        with ThreadPoolExecutor(len(steps)) as pool, contextlib.ExitStack() as cleanup:
            cleanup.callback(self.server.kill)
            loops = [pool.submit(self.repeat, step) for step in steps]

            def have_all_run():
                for loop in loops:
                    if loop.done():
                        loop.result()
                return min(self.rounds[step.__name__] for step in steps) >= ROUNDS

            wait_until(have_all_run, "each step has had its rounds")
            self.stopping.set()
            self.assertEqual(self.server.stop(), 0)
        self.assertEqual(len(self.origins), 4)
