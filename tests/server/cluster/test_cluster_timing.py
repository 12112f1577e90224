"""`serial`, `rate` and schedules hold for a whole cluster."""

import time
from itertools import pairwise

from cluster_case import insist
from cluster_support import SETTLING, Cluster
from support import wait_until
from timing_support import TimingCase, ticks_of

ROLES = ["gateway", "coordinator", "coordinator", "worker", "worker"]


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
