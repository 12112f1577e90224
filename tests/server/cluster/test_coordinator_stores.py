"""Coordinators while etcd or PostgreSQL is away."""

import re

from cluster_case import insist
from cluster_support import SETTLING
from coordinator_case import SECOND, CoordinatorCase, Load, await_line, submit
from postgres_support import Postgres, connection_string, fail_over
from support import PATIENCE, wait_until


class Stores(CoordinatorCase):
    def test_they_restart_and_stay_away_under_load(self):
        owner = self.start_cluster(2)
        etcd, postgres = self.cluster.etcd, self.cluster.postgres
        load = Load(self, self.gateway)
        passing = self.call_and_hold("passing")
        members = self.cluster.members()

        postgres.restart()
        load.await_progress()

        # PostgreSQL alone tells the owner that it still is.
        etcd.kill()
        await_line(owner, "lease may have ended")
        load.await_progress()
        self.gateway.deploy("owned", SECOND)
        self.assertEqual(self.version(), b"second")
        etcd.start()
        load.await_progress()

        reading = self.hold("reading", entry="recall")
        # Once a function has loaded what is not stored yet, every call's end waits for PostgreSQL.
        with load.at_rest():
            postgres.kill()
        self.open("reading")
        late = self.cluster.new_node(roles="worker")
        late.launch()
        refused = self.gateway.call("owned", b"refused", **{"async": "true"}).expect(503)
        self.assertIn("PostgreSQL", refused.json()["detail"])
        self.open("passing")
        self.assertEqual(passing.result().expect(200).body, b"first")
        self.gateway.call("owned", entry="version").expect(200)
        await_line(late, "cannot join yet")
        self.assertEqual(self.cluster.members(), members)
        postgres.start()
        late.await_health()
        self.assertEqual(self.gateway.result(reading).expect(200).body, b"+")
        load.finish()

    def test_a_write_is_stored_after_its_caller_was_told_that_it_may_not_be(self):
        owner = self.start_cluster(1)
        before = submit(self.gateway, "before").expect(202).json()["id"]
        self.gateway.result(before).expect(200)
        self.cluster.postgres.freeze()
        unknown = self.gateway.call("owned", b"late", **{"async": "true"}).expect(503)
        self.assertIn("may or may not", unknown.json()["detail"])
        self.cluster.postgres.thaw()
        await_line(owner, "whose answer was lost")
        await_line(owner, "took the app over")
        events = b" ".join(self.firings(self.gateway, "owned")).decode().split()
        self.assertCountEqual(
            events, ["batch:before", "window:before", "batch:late", "window:late"]
        )

    def test_one_that_reaches_neither_ends_its_side_effects_before_its_heir_starts_them(self):
        former = self.start_cluster(2)
        charge = self.hold("charge", entry="charge")
        self.cluster.partition(former)
        self.heir_of(former)
        await_line(former, "it has side effects")
        self.await_starts("charge", 2)
        self.open("charge")
        self.gateway.result(charge).expect(200)
        self.assertEqual(len(set(self.starts_at("charge"))), 1, "its invocation ID has changed")

    def test_a_node_with_another_postgres_does_not_join(self):
        owner = self.start_cluster(1, secure=False, namespaces=False)
        other = self.enterContext(Postgres(self.cluster, "other"))
        self.assertEqual(owner.drain(), 0)
        stray = self.cluster.new_node(postgres=connection_string(other))
        self.assertEqual(stray.launch().wait(PATIENCE), 1)
        self.assertIn('does not have the app "owned"', stray.log())
        self.assertIn("sakia cluster migrate", stray.log())

        self.cluster.postgres.sql("INSERT INTO sakia.clusters VALUES ('sakia', 'sakia restore')")
        self.assertEqual(owner.launch().wait(PATIENCE), 1)
        self.assertIn("`sakia restore` has not finished", owner.log())
        self.cluster.postgres.sql("DELETE FROM sakia.clusters")

        self.cluster.postgres.configure(fsync="off")
        self.assertEqual(owner.launch().wait(PATIENCE), 1)
        self.assertIn("fsync = off", owner.log())
        self.cluster.postgres.configure(fsync="on")
        owner.start()
        self.assertEqual(self.version(), b"first")


class Standbys(CoordinatorCase):
    def keyed(self, name):
        return insist(lambda: submit(self.gateway, name)).expect(202).json()["id"]

    def test_what_no_standby_has_is_not_acknowledged(self):
        self.start_cluster(1, standbys=1)
        primary, (standby,) = self.cluster.postgres, self.cluster.standbys
        before = self.keyed("before")
        self.gateway.result(before).expect(200)
        standby.kill()
        doubtful = submit(self.gateway, "doubtful").expect(503)
        self.assertIn("may or may not", doubtful.json()["detail"])
        stored = "SELECT count(*) FROM sakia.rows WHERE key LIKE 'rk%doubtful'"
        self.assertEqual(primary.sql(stored), "1")
        for _ in range(3):
            submit(self.gateway, "doubtful").expect(503)

        # The promoted standby never had that write.
        primary.erase()
        standby.start()
        standby.promote()
        primary.primary = standby
        primary.start()
        standby.await_quorum(1, primary)
        self.assertEqual(self.gateway.result(self.keyed("doubtful")).expect(200).body, b"doubtful+")
        self.assertEqual(self.keyed("before"), before)

    def test_a_former_primary_that_runs_on_or_is_frozen_is_passed_over(self):
        owner = self.start_cluster(1, standbys=2)
        former, standbys = self.cluster.postgres, self.cluster.standbys
        load = Load(self, self.gateway)
        for standby in standbys:
            standby.detach()
        fail_over(*standbys)
        load.await_progress()
        self.assertEqual(former.sql("SELECT pg_is_in_recovery()"), "f")
        former.freeze()
        self.assertEqual(owner.drain(), 0)
        owner.start()
        load.finish()

    def test_an_app_that_has_lost_writes_stays_stopped_until_the_loss_is_accepted(self):
        owner = self.start_cluster(1)
        postgres = self.cluster.postgres
        kept = self.keyed("kept")
        self.gateway.result(kept).expect(200)
        with Postgres(self.cluster, "behind", postgres) as behind:
            behind.stop()
        self.gateway.result(self.keyed("lost")).expect(200)
        postgres.erase()
        behind.data.rename(postgres.data)
        (postgres.data / "standby.signal").unlink()
        postgres.start()

        def is_stopped():
            return "has lost writes" in submit(self.gateway, "lost").expect(503).json()["detail"]

        wait_until(is_stopped, "calls say why", SETTLING)
        self.assertEqual(owner.drain(), 0)
        owner.start()
        wait_until(is_stopped, "a restart changes nothing", SETTLING)
        await_line(owner, "accept the loss")
        postgres.sql(re.findall("`(UPDATE .*?)`", owner.log())[0], user="sakia")
        self.assertEqual(self.keyed("kept"), kept)
        self.assertEqual(self.gateway.result(self.keyed("next")).expect(200).body, b"next+")
