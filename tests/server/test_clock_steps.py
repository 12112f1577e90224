"""A step of the system clock changes nothing that waits for a time. libfaketime makes the steps."""

import json
import time
from datetime import datetime
from pathlib import Path

from cluster_case import insist
from cluster_support import Cluster
from server_support import Server
from support import APPS, TestCase, wait_until

TENANT = APPS / "tenant"
KEY = {"Idempotency-Key": "once"}


class ClockSteps(TestCase):
    def setUp(self):
        super().setUp()
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self.env = {
            # It cannot start under jemalloc's malloc, so the C library's goes first.
            "LD_PRELOAD": f"{library} libstdc++.so.6 libc.so.6",
            "FAKETIME_TIMESTAMP_FILE": self.folder / "offset",
            "FAKETIME_NO_CACHE": 1,
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
        }
        self.set_clock(0)

    def set_clock(self, days):
        self.write("next", f"{days:+}d\n").rename(self.folder / "offset")

    def assert_shows(self, text, days):
        shown = datetime.fromisoformat(text).timestamp()
        self.assertAlmostEqual(shown, time.time() + days * 86400, delta=600)

    def begin(self, server):
        server.deploy("app", TENANT)
        self.assertEqual(server.call("app", b"", KEY, entry="count").body, b"1")
        put = server.request("POST", "/v1/apps/app/buckets/later", b"x", query={"delay": "1d"})
        return put.expect(202).json()["id"], server.submit("app", b"1", entry="hold")

    def assert_unharmed(self, server, requests, days):
        self.assertEqual(insist(lambda: server.call("app", b"", KEY, entry="count")).body, b"1")
        for request in requests:
            described = server.get(f"/v1/requests/{request}", wait="100ms")
            self.assertEqual(described["state"], "running")
            self.assert_shows(described["created_at"], days)

    def test_steps_while_it_runs_and_while_it_is_away(self):
        server = self.enterContext(Server(env=self.env))
        requests = self.begin(server)
        self.set_clock(3)
        self.assert_unharmed(server, requests, 3)
        for days in (3, 9, -5):
            soon = server.submit("app", b"7", entry="hold", **{"param.for": 1})
            server.kill()
            self.set_clock(days)
            server.start()
            self.assert_unharmed(server, requests, days)
            self.assertEqual(server.result(soon).expect(200).body, b"7")

    def test_an_idle_server_takes_the_system_time_and_keeps_its_keys(self):
        server = self.enterContext(Server(env=self.env))
        for request in self.begin(server):
            server.request("DELETE", f"/v1/requests/{request}").expect(200)
        for days in (3, 3, -5):
            server.kill()
            self.set_clock(days)
            server.start()
            self.assertNotIn("keeps its own time", server.log())
            self.assert_unharmed(server, [], days)

    def test_rows_expire_by_the_system_clock_in_exports_and_imports(self):
        server = self.enterContext(Server(env=self.env))
        server.deploy("family", APPS / "family")
        self.set_clock(-3)
        path = "/v1/apps/family/collections/counts"
        in_a_day = int(time.time() - 2 * 86400) * 1000
        row = {"key": "k", "value": "v", "expires_at": in_a_day}
        server.request("POST", path, json.dumps(row).encode()).expect(204)
        self.assertEqual(server.get(path), row)
        self.assertEqual(server.get(path, limit=1), row)

    def test_time_away_still_counts(self):
        server = self.enterContext(Server(env=self.env))
        server.deploy("app", TENANT)
        request = server.submit("app", b"1", entry="hold", timeout="1s")
        server.kill()
        self.set_clock(-1)
        time.sleep(1)
        server.start()
        server.request("GET", f"/v1/requests/{request}/result?wait=500ms").expect(504)

    def test_a_node_that_starts_after_a_step_takes_the_time_of_its_cluster(self):
        cluster = self.enterContext(Cluster(1, env=self.env, secure=False, namespaces=False))
        (first,) = cluster.nodes
        requests = self.begin(first)
        self.set_clock(3)
        second = cluster.new_node()
        second.launch()
        wait_until(lambda: "joined the cluster" in second.log(), "it has joined")
        second.await_health()
        self.assertIn("moves its own time", second.log())
        first.kill()
        self.assert_unharmed(second, requests, 3)
        self.assertEqual(second.drain(), 0)
