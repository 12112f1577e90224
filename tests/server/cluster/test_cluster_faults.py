"""apps/sort and apps/adstream stay exact while a node is killed, frozen or cut off."""

from cluster_case import (
    SORT,
    ClusterCase,
    Traffic,
    busy_cluster,
    figures_of,
    insist,
    nodes_that_ran,
    records,
)
from cluster_support import SETTLING
from support import wait_until


class NodeFaultsTest(ClusterCase):
    def setUp(self):
        super().setUp()
        roles = ["coordinator worker"] * 3 + ["gateway"]
        self.cluster = self.enterContext(busy_cluster(roles))
        *self.workers, self.gateway = self.cluster.nodes

    def set_paused(self, is_paused):
        path = "/v1/apps/held/triggers/shuffle:reduce"
        insist(lambda: self.gateway.request("PATCH", path, {"paused": is_paused})).expect(200)

    def hold_sort_on(self, victim):
        """Gives a sort that stands between its maps and its reduces, with a map's output there."""
        self.set_paused(True)
        for _ in range(10):
            request = self.gateway.submit("held", records(30)[0])

            def has_mapped(path=f"/v1/requests/{request}"):
                unfinished = self.gateway.get(path)["invocations"]
                return {each["state"] for each in unfinished} == {"paused"}

            wait_until(has_mapped, "only its reduces are left", SETTLING)
            if victim.name in nodes_that_ran(self.gateway, request, "map"):
                return request
            self.gateway.request("DELETE", f"/v1/requests/{request}")
        raise AssertionError(f"{victim} has never run a map")

    def survive(self, fault, mend):
        """The fault hits the coordinator of the stream, and then a node that does not have it."""
        cluster = self.cluster
        self.gateway.deploy("held", SORT)
        traffic = Traffic(self, self.gateway)
        first = cluster.owner_of("adstream")
        others = [node for node in self.workers if node is not first]
        # Between them, the two victims are the coordinator and a mere worker of the held sort.
        owner = cluster.owner_of("held")
        for victim in (first, others[0] if owner is first else owner):
            held = self.hold_sort_on(victim)
            before = cluster.members()[victim.name]["incarnation"]
            fault(victim)
            self.set_paused(False)
            cluster.await_members(*(node for node in cluster.nodes if node is not victim))
            result = insist(lambda held=held: self.gateway.result(held)).expect(200)
            self.assertTrue(result.body == records(30)[1], "the held sort is wrong")
            traffic.await_progress()
            self.assertIsNot(cluster.owner_of("adstream"), victim)

            mend(victim)
            cluster.await_members(*cluster.nodes)
            self.assertNotEqual(cluster.members()[victim.name]["incarnation"], before)
            wait_until(lambda: cluster.owner_of("adstream") is first, "the stream is back")
            wait_until(lambda: cluster.owner_of("held") is owner, "the sort is back")
        traffic.finish()
        self.assert_all_is_freed(cluster)
        self.assertGreater(sum(figures_of(n)["cluster"]["fetched_bytes"] for n in self.workers), 0)

    def test_a_node_is_killed(self):
        self.survive(lambda node: node.kill(), lambda node: node.start())

    def test_a_node_is_frozen(self):
        self.survive(lambda node: node.freeze(), lambda node: node.thaw())

    def test_a_node_is_cut_off(self):
        self.cluster.need_namespaces()
        self.survive(self.cluster.partition, lambda _: self.cluster.heal())
