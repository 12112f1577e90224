"""apps/sort and apps/adstream stay exact while etcd, PostgreSQL and nodes come and go."""

from cluster_case import ClusterCase, Traffic, busy_cluster, nodes_that_ran
from cluster_support import SETTLING
from support import wait_until


class ChangesTest(ClusterCase):
    def start_traffic(self, workers=3):
        self.cluster = self.enterContext(
            busy_cluster(["gateway"] + ["coordinator worker"] * workers)
        )
        self.gateway, *self.workers = self.cluster.nodes
        self.traffic = Traffic(self, self.gateway)

    def finish(self):
        self.traffic.finish()
        self.assert_all_is_freed(self.cluster)

    def await_a_map_on(self, *nodes):
        def has_run():
            self.traffic.await_progress()
            ran = set()
            for request in self.traffic.sorts[-2:]:
                ran |= nodes_that_ran(self.gateway, request, "map")
            return ran >= {node.name for node in nodes}

        wait_until(has_run, f"{nodes} have run maps", SETTLING)

    def test_etcd_and_postgres_restart(self):
        self.start_traffic()
        for store, complaint in (
            (self.cluster.etcd, "lease may have ended"),
            (self.cluster.postgres, "durable work must wait"),
        ):
            # At once, and then so late that the nodes have given up waiting.
            for sign in ("", complaint):
                store.kill()
                self.assertRaises(ConnectionRefusedError, store.connect)
                wait_until(lambda sign=sign: sign in self.cluster.logs(), sign, SETTLING)
                store.start()
                self.traffic.await_progress()
        self.cluster.await_members(*self.cluster.nodes)
        self.await_a_map_on(*self.workers[:2])
        self.finish()

    def test_nodes_join_drain_and_leave(self):
        self.start_traffic(workers=1)
        (first,) = self.workers
        joined = [self.cluster.add(roles="coordinator worker") for _ in range(2)]
        for node in joined:
            self.await_a_map_on(node)
        self.assertEqual(first.drain(), 0)
        self.assertNotIn(first.name, self.cluster.members())
        self.traffic.await_progress()
        leaving = self.cluster.owner_of("adstream")
        self.assertEqual(leaving.drain(), 0)
        self.traffic.await_progress()
        self.assertIsNot(self.cluster.owner_of("adstream"), leaving)
        self.finish()

    def test_nodes_that_reach_the_stores_but_not_each_other(self):
        self.start_traffic()
        alone = self.cluster.owner_of("sort")
        self.cluster.partition(alone, *self.workers)
        self.traffic.await_progress()
        last = self.traffic.sorts[-1]
        self.assertEqual(nodes_that_ran(self.gateway, last, "map"), {alone.name})
        self.assertIn(alone.name, self.cluster.members())
        self.cluster.heal()
        self.await_a_map_on(next(node for node in self.workers if node is not alone))
        self.finish()
