"""The groups of `serial` functions, divided among a server's shards."""

from groups_case import GroupsCase, OrderedLoad
from partitions_case import origin_of
from server_support import Server
from support import TestCase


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
