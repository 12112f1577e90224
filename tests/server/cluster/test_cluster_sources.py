"""Only an app's home reads its sources, and the next home goes on from the stored position."""

from cluster_support import Cluster
from source_case import SourceCase, lines
from support import wait_until

ROLES = ["gateway worker", "coordinator", "coordinator", "coordinator"]


class Sources(SourceCase):
    def test_each_line_counts_once_through_a_kill_and_a_hand_over(self):
        cluster = self.enterContext(Cluster(ROLES, "--executors", 2, shared=self.folder))
        self.node = cluster.nodes[0]
        self.node.deploy("tail", self.files())
        self.append(lines(range(0, 4000, 4), size=3000) + "4000 gate\n4001 throw\n")
        self.append(lines(range(4004, 8000, 4), size=3000))
        wait_until((self.folder / "at-gate").exists, "a batch is in flight")
        wait_until(lambda: self.source()["watermark"], "a part is read")
        cluster.owner_of("tail").kill()
        self.log.rename(f"{self.log}.1")
        (self.folder / "gate").touch()
        self.append(lines(range(8000, 12_000, 4), size=3000))
        self.wait_for_source(set_aside=1)
        self.append(lines(range(12_000, 16_000, 4), size=3000))
        self.assertEqual(cluster.owner_of("tail").drain(), 0)
        self.assert_counts(range(0, 16_000, 4), failures=1)
