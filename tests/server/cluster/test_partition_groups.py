"""The groups of `serial` functions, divided among the coordinators of a cluster."""

from cluster_case import ClusterCase
from cluster_support import SETTLING, Cluster
from groups_case import GroupsCase, LinesCase, OrderedLoad
from partitions_case import origin_of
from support import wait_until


def followed_cluster(shared):
    roles = ["", "", "", "gateway"]
    return Cluster(roles, "--executors", 2, settings={"follow_rate": 1}, shared=shared)


class Groups(GroupsCase, ClusterCase):
    partitions = 3

    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(followed_cluster(cls.share_folders()))
        *cls.nodes, cls.server = cls.cluster.nodes

    def setUp(self):
        super().setUp()
        self.shared = self.folder
        self.server.deploy("lines", self.lines())
        self.addCleanup(self.server.request, "DELETE", "/v1/apps/lines")

    def doors(self):
        return self.nodes


class Faults(LinesCase, ClusterCase):
    partitions = 3

    def doors(self):
        return [node for node in self.nodes if node.is_running]

    def test_lines_keep_their_order_when_a_follower_and_then_the_home_die(self):
        self.shared = self.folder
        cluster = self.enterContext(followed_cluster(self.shared))
        *self.nodes, self.server = cluster.nodes
        self.server.deploy("lines", self.lines())
        home = cluster.owner_of("lines")
        groups = self.spread_groups()
        held = [self.hold(group) for group in groups]
        self.assertEqual(len({origin_of(request) for request in held}), 3)
        load = OrderedLoad(self, groups)
        load.await_more()

        follower = next(node for node in self.nodes if node is not home)
        follower.kill()
        wait_until(lambda: "adopted a follower's" in home.log(), "the home adopts", SETTLING)
        load.await_more()
        follower.start()
        home.kill()
        load.await_more()
        for group in groups:
            self.assertEqual(set(self.notes(group)), {("begin", "held")})
        (self.shared / "held").touch()
        load.finish()
        for group, own in load.requests.items():
            begun = [text for what, text in self.notes(group) if what == "begin" and text != "held"]
            self.assertEqual(begun, [str(number) for number in range(len(own))])
        self.partitions = 2
        self.spread_groups()

    def test_a_follower_and_then_the_home_leave_in_good_order(self):
        self.shared = self.folder
        cluster = self.enterContext(followed_cluster(self.shared))
        *self.nodes, self.server = cluster.nodes
        self.server.deploy("lines", self.lines())
        home = cluster.owner_of("lines")
        load = OrderedLoad(self, self.spread_groups())
        for node in (next(node for node in self.nodes if node is not home), home):
            load.await_more()
            self.assertEqual(node.drain(), 0)
        load.await_more()
        load.finish()
