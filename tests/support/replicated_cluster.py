"""A cluster on a PostgreSQL with two standbys, and faults that check that they have happened."""

import contextlib

from cluster_support import SETTLING, Cluster
from postgres_support import fail_over
from support import wait_until

WAITS_FOR_A_STANDBY = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
TIMELINE = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"


class ReplicatedCluster(Cluster):
    """Three nodes. A commit waits for either standby. `postgres` is always the primary."""

    def __init__(self, *options, **more):
        super().__init__(3, *options, standbys=2, **more)

    def await_takeover(self, app, former):
        wait_until(lambda: self.owner_of(app) is not former, f"{former} has lost {app}", SETTLING)

    def strand_a_standby(self):
        """One standby is cut off, and the other gets commits that it lacks."""
        behind, ahead = self.standbys
        behind.detach()
        end = int(self.postgres.sql("SELECT pg_current_wal_lsn() - '0/0'"))
        wait_until(lambda: ahead.wal_position() > end, "the other standby is ahead")

    def strand_a_commit(self):
        """Both standbys are cut off, and the primary has a commit that no other disk will get."""
        for standby in self.standbys:
            standby.detach()
        wait_until(lambda: self.postgres.sql(WAITS_FOR_A_STANDBY), "a commit waits", SETTLING)

    def lose_the_primary(self):
        """Kills it, erases its folder, and promotes the standby that has most."""
        lost, timeline = self.postgres, self.postgres.sql(TIMELINE)
        lost.erase()
        assert not lost.is_running and not lost.data.exists()
        self.postgres = fail_over(*self.standbys)
        assert self.postgres.sql(TIMELINE) > timeline
        self.standbys = [each for each in (lost, *self.standbys) if each is not self.postgres]

    def replace_the_lost_disk(self):
        empty = self.standbys[0]
        empty.primary = self.postgres
        empty.start()
        self.postgres.await_quorum(1, *self.standbys)

    @contextlib.contextmanager
    def frozen(self, node):
        node.freeze()
        try:
            yield
        finally:
            node.thaw()
