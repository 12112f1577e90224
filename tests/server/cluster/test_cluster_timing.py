"""`serial`, `rate` and schedules hold for a whole cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from cluster_case import insist
from cluster_support import SETTLING, Cluster
from support import wait_until
from timing_support import TimingCase, ticks_of

ROLES = ["gateway", "coordinator", "coordinator", "worker", "worker"]
HOLD = "wait for the attempts of its former coordinator"


class Timing(TimingCase):
    def setUp(self):
        super().setUp()
        self.cluster = self.enterContext(Cluster(ROLES, "--executors", 1, shared=self.folder))
        self.gateway = self.cluster.nodes[0]

    def spread(self, to, words):
        params = {"param.to": to, "param.nodes": "yes"}
        return self.gateway.submit("timing", " ".join(words).encode(), **params)

    def test_workers_share_an_order_and_a_rate(self):
        self.gateway.deploy("timing", self.files())
        held = self.spread("step", ["x:held"])
        self.await_begun("x", "held")
        self.gateway.result(self.spread("step", ["y:1"])).expect(200)
        (self.folder / "held").touch()
        self.gateway.result(held).expect(200)

        texts = ["1", "flaky", *map(str, range(2, 20))]
        words = [f"{group}:{text}" for text in texts for group in "abc"]
        self.gateway.result(self.spread("step", words)).expect(200)
        for group in "abc":
            self.assert_in_turn(group, ["1", "flaky", *texts[1:]])
        self.assertEqual({note["node"] for note in self.notes()}, {"d", "e"})

        totals = self.gateway.result(self.spread("add", ["a:", "b:"] * 20)).expect(200).body
        self.assertEqual(sorted(map(int, totals.split())), sorted([*range(1, 21)] * 2))

        for request in [self.spread("fetch", [":flaky"] * 3) for _ in range(3)]:
            self.gateway.result(request).expect(200)
        self.assert_fetches(27, 0.05)

    def test_a_retry_on_a_full_worker_moves_with_its_permit_and_its_count(self):
        self.gateway.deploy("timing", self.files())
        polling = self.spread("poll", [":"])
        wait_until(lambda: len(self.notes("poll")) >= 2, "it is retried")
        full = self.notes("poll")[-1]["node"]
        for name in ("held1", "held2"):
            self.spread("step", [f"{name}:{name}"])
            self.await_begun(name, name)
        (other,) = (note["text"] for note in self.notes("begin") if note["node"] != full)
        (self.folder / "polled").touch()
        (self.folder / other).touch()
        self.gateway.result(polling).expect(200)
        polls = self.notes("poll")
        self.assertNotEqual(polls[-1]["node"], full)
        self.assertEqual([note["attempt"] for note in polls], list(range(1, len(polls) + 1)))

    def test_a_hand_over_holds_groups_only_while_an_attempt_may_run(self):
        self.gateway.deploy("timing", self.files(rate="1/h"))
        self.gateway.call("timing", b"first", entry="fetch").expect(200)
        self.gateway.call("timing", b"1", entry="step", group="a").expect(200)
        first = self.cluster.owner_of("timing")
        self.assertEqual(first.drain(), 0)
        self.gateway.call("timing", b"2", entry="step", group="a").expect(200)
        second = self.cluster.owner_of("timing")
        self.assertNotIn(HOLD, second.log())

        self.gateway.submit("timing", b"held", entry="step", group="a")
        self.await_begun("a", "held")
        first.start()  # The app goes back to it.
        self.await_begun("a", "held", 2)
        self.assertIs(self.cluster.owner_of("timing"), first)
        (self.folder / "held").touch()

        # What a hand-over has said does not hold for a later crash.
        first.kill()
        insist(lambda: self.gateway.call("timing", b"3", entry="step", group="a")).expect(200)
        self.assertIn(HOLD, second.log())
        self.gateway.call("timing", b"early", entry="fetch", timeout="500ms").expect(504)
        self.assertEqual([note["text"] for note in self.notes("fetch")], ["first"])

    def test_ticks_and_the_order_of_a_group_outlast_the_coordinator(self):
        schedule = 'schedules = [{ every = "250ms", run = "tick" }]\n'
        self.gateway.deploy("timing", self.files("1", schedule))
        wait_until(lambda: len(ticks_of(self.gateway)) >= 4, "it ticks", SETTLING)
        requests = [
            self.gateway.submit("timing", text, entry="step", group="a")
            for text in (b"held", b"1", b"2", b"3")
        ]
        self.await_begun("a", "held")
        former = self.cluster.owner_of("timing")
        former.kill()
        killed_at = time.time()
        self.await_begun("a", "held", 2)
        self.assertIsNot(self.cluster.owner_of("timing"), former)
        (self.folder / "held").touch()
        insist(lambda: self.gateway.result(requests[-1])).expect(200)
        self.assertEqual(self.begun("a"), ["held", "held", "1", "2", "3"])

        self.gateway.request("POST", "/v1/apps/timing/drain").expect(204)
        gaps = [pair for pair in pairwise(ticks_of(self.gateway)) if pair[1] - pair[0] != 0.25]
        self.assertEqual(len(gaps), 1, gaps)
        self.assertTrue(gaps[0][0] < killed_at < gaps[0][1], gaps)


class OnATree(TimingCase):
    def count_through_the_edge(self, root_roles):
        cluster = self.enterContext(Cluster([root_roles], settings={"epoch": "1s"}))
        root, edge = cluster.nodes[0], cluster.add(parent="a", latency="5ms")
        root.deploy("timing", self.files())
        free = self.files()
        for words in ('serial = "group", ', 'rate = "10/500ms", ', 'rate = "10/s", '):
            free["sakia.toml"] = free["sakia.toml"].replace(words, "")
        free["sakia.toml"] = free["sakia.toml"].replace('"timing"', '"free"')
        root.deploy("free", free)
        totals = []

        def add(node):
            totals.append(int(node.call("timing", entry="add", group="a").expect(200).body))

        def edge_serves_the_free_app():
            add(edge)
            answer = insist(lambda: edge.call("free", entry="add")).expect(200)
            # The coordinator has no record of such a call.
            path = "/v1/requests/" + answer.headers["Sakia-Request-Id"]
            return edge.request("GET", path).status == 404

        wait_until(edge_serves_the_free_app, "the edge serves what it may", SETTLING)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add, [edge, edge, root] * 15))
        self.assertEqual(sorted(totals), list(range(1, len(totals) + 1)))

    def test_calls_at_the_edge_and_the_root_lose_no_update(self):
        self.count_through_the_edge("")

    def test_nor_do_they_if_only_the_edge_runs_functions(self):
        self.count_through_the_edge("gateway coordinator")
