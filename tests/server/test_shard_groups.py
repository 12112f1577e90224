"""The groups of `serial` functions, divided among a server's shards."""

from groups_case import GroupsCase, OrderedLoad
from partitions_case import origin_of
from server_support import Server
from support import TestCase, wait_until


class Groups(GroupsCase, TestCase):
    partitions = 4

    def setUp(self):
        super().setUp()
        self.shared = self.folder
        self.server = self.enterContext(Server("--shards", 4, shared=self.shared))
        self.server.deploy("lines", self.lines())

    def doors(self):
        return [self.server] * 4

    def test_lines_keep_their_order_through_a_kill(self):
        groups = self.spread_groups()
        requests = [self.hold(group) for group in groups]
        self.assertEqual(len({origin_of(request) for request in requests}), 4)
        load = OrderedLoad(self, groups)
        load.await_more()
        self.server.kill()
        self.server.start()
        load.await_more()
        for group in groups:
            self.assertEqual(self.notes(group), [("begin", "held")] * 2)
        (self.shared / "held").touch()
        load.finish()
        for group, own in load.requests.items():
            begun = [text for what, text in self.notes(group) if what == "begin"]
            self.assertEqual(begun[2:], [str(number) for number in range(len(own))])
        self.spread_groups()

    def test_a_tick_waits_for_the_line_of_another_shard(self):
        # With fewer, the group of ticks belongs to the first shard.
        self.server = self.enterContext(Server("--shards", 10, shared=self.shared))
        self.server.deploy("lines", self.lines())
        home = origin_of(self.put([("home", "x")], delay="1us"))
        self.exchange_terms()
        held = self.server.submit("lines", b"held")
        self.assertNotEqual(origin_of(held), home)
        files = self.lines()
        files["sakia.toml"] += '[[schedules]]\nevery = "1s"\nrun = "step"\n'
        self.server.deploy("lines", files)

        def ticks():
            listed = self.server.get("/v1/requests", app="lines", limit=10)["requests"]
            return [one["id"] for one in listed if one["kind"] == "tick"]

        wait_until(lambda: len(ticks()) > 1, "it has ticked twice")
        waiting = ticks()
        self.assertEqual(self.server.get(f"/v1/requests/{waiting[-1]}")["state"], "running")
        (self.shared / "held").touch()
        self.finish([held, *waiting])
