"""apps/nexmark stays exact while the nodes of a cluster are killed."""

from cluster_case import busy_cluster
from nexmark_case import NexmarkCase


class ClusterNexmarkTest(NexmarkCase):
    def test_through_kills_of_a_worker_and_of_the_apps_owner(self):
        roles = ["gateway worker", "worker", "coordinator worker", "coordinator worker"]
        cluster = self.enterContext(busy_cluster(roles, shared=self.folder))
        gateway, worker, *_ = cluster.nodes
        gateway.deploy("nexmark", self.files())
        first = cluster.owner_of("nexmark")

        self.append_with_faults(worker.kill, first.kill)
        self.assert_exact(gateway)
        self.assertIsNot(cluster.owner_of("nexmark"), first)
