"""Coordinators while etcd or Redis is away."""

from cluster_support import Cluster
from coordinator_case import SECOND, CoordinatorCase, Load, await_line, submit
from support import PATIENCE


class Stores(CoordinatorCase):
    def test_they_restart_and_stay_away_under_load(self):
        owner = self.start_cluster(2)
        etcd, redis = self.cluster.etcd, self.cluster.redis
        load = Load(self, self.gateway)
        passing = self.call_and_hold("passing")
        members = self.cluster.members()

        redis.restart()
        load.await_progress()

        # Redis alone tells the owner that it still is.
        etcd.kill()
        await_line(owner, "lease may have ended")
        load.await_progress()
        self.gateway.deploy("owned", SECOND)
        self.assertEqual(self.version(), b"second")
        etcd.start()
        load.await_progress()

        reading = self.hold("reading", entry="recall")
        # Once a function has loaded what is not stored yet, every call's end waits for Redis.
        with load.at_rest():
            redis.kill()
        self.open("reading")
        late = self.cluster.new_node(roles="worker")
        late.launch()
        refused = self.gateway.call("owned", b"refused", **{"async": "true"}).expect(503)
        self.assertIn("Redis", refused.json()["detail"])
        self.open("passing")
        self.assertEqual(passing.result().expect(200).body, b"first")
        self.gateway.call("owned", entry="version").expect(200)
        await_line(late, "cannot join yet")
        self.assertEqual(self.cluster.members(), members)
        redis.start()
        late.await_health()
        self.assertEqual(self.gateway.result(reading).expect(200).body, b"+")
        load.finish()

    def test_a_write_is_stored_after_its_caller_was_told_that_it_may_not_be(self):
        owner = self.start_cluster(1)
        before = submit(self.gateway, "before").expect(202).json()["id"]
        self.gateway.result(before).expect(200)
        self.cluster.redis.freeze()
        unknown = self.gateway.call("owned", b"late", **{"async": "true"}).expect(503)
        self.assertIn("may or may not", unknown.json()["detail"])
        self.cluster.redis.thaw()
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

    def test_a_node_with_another_redis_does_not_join(self):
        self.start_cluster(1, secure=False, namespaces=False)
        other = self.enterContext(Cluster(0, secure=False, namespaces=False))
        stray = self.cluster.new_node(redis=other.redis.address)
        self.assertEqual(stray.launch().wait(PATIENCE), 1)
        self.assertIn('does not have the app "owned"', stray.log())
        self.assertEqual(self.version(), b"first")
