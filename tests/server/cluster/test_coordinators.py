"""What a cluster has acknowledged survives its coordinators, and counts once."""

import contextlib

from cluster_support import SETTLING
from coordinator_case import FILES, SECOND, CoordinatorCase, Load, await_line, submit
from server_support import TOKEN
from support import wait_until


class Coordinators(CoordinatorCase):
    def version_at(self, node, meanwhile):
        """What a call gets that was sent before `meanwhile`, or None if the node hangs up."""
        with contextlib.closing(node.connect()) as connection:
            token = {"Authorization": f"Bearer {TOKEN}"}
            connection.request("POST", "/v1/apps/owned/call?entry=version", b"", token)
            meanwhile()
            with contextlib.suppress(ConnectionError):
                return connection.getresponse().read()
        return None

    def test_one_is_killed_comes_back_is_frozen_and_drains_under_load(self):
        first = self.start_cluster(2)
        old = self.hold("old")
        self.gateway.deploy("owned", SECOND)
        load = Load(self, self.gateway)
        trigger = "/v1/apps/owned/triggers/batch:gather"
        self.gateway.request("PATCH", trigger, {"paused": True}).expect(200)
        (second,) = set(self.cluster.nodes) - {first, self.gateway}
        await_line(second, "ready to take over", 2)

        keyed = self.call_and_hold("keyed", {"Idempotency-Key": "keyed"})
        first.kill()
        self.assertIs(self.heir_of(first), second)
        load.await_progress()
        self.await_starts("old", 2)
        self.open("old", "keyed")
        self.assertEqual(self.gateway.result(old).expect(200).body, b"first")
        self.assertEqual(keyed.result().expect(200).body, b"second")
        self.assertIn(b'"paused"', self.gateway.request("GET", "/v1/apps/owned/triggers").body)
        self.gateway.request("PATCH", trigger, {"paused": False}).expect(200)

        # The app goes back to it, once a call that is not durable has ended.
        passing = self.call_and_hold("passing")
        first.start()
        load.await_progress()
        self.assertIs(self.cluster.owner_of("owned"), second)
        self.open("passing")
        self.assertEqual(passing.result().expect(200).body, b"second")
        self.assertIs(self.heir_of(second), first)
        load.await_progress()

        incarnation = self.cluster.members()[first.name]["incarnation"]
        first.freeze()
        self.assertIs(self.heir_of(first), second)
        self.gateway.deploy("owned", FILES)
        self.assertNotEqual(self.version_at(first, meanwhile=first.thaw), b"second")
        await_line(first, "lost its lease")
        self.assertIs(self.heir_of(second), first)
        self.assertNotEqual(self.cluster.members()[first.name]["incarnation"], incarnation)
        load.await_progress()

        passing = self.call_and_hold("drained")
        drain = self.pool.submit(first.drain)
        wait_until(lambda: self.cluster.members()[first.name]["draining"], "it drains")
        first.request("GET", "/healthz").expect(503)
        self.open("drained")
        self.assertEqual(passing.result().expect(200).body, b"first")
        self.assertEqual(drain.result(), 0)
        self.assertIn("handing the app over", first.log())
        self.assertNotIn(first.name, self.cluster.members())
        load.finish()
        self.assert_all_is_freed(self.cluster)

    def test_one_that_only_etcd_has_lost_is_fenced(self):
        former = self.start_cluster(2)
        load = Load(self, self.gateway)
        self.cluster.partition(former, self.cluster.etcd)
        self.heir_of(former)
        await_line(former, "has a later writer")
        load.finish()

    def test_one_that_is_cut_off_finishes_its_calls_and_answers_nothing_stale(self):
        former = self.start_cluster(2)
        harmless = {"sakia.toml": FILES["sakia.toml"].replace("side_effects = true", "")}
        self.gateway.deploy("owned", FILES | harmless)
        running = self.pool.submit(
            former.call, "owned", bytes(self.folder / "running"), entry="hold"
        )
        self.await_starts("running")
        wait_until(lambda: len(former.get("/v1/apps/owned")["versions"]) == 1, "one is left")
        self.cluster.partition(former)
        self.heir_of(former)
        self.gateway.deploy("owned", SECOND)
        self.open("running")
        self.assertEqual(running.result().expect(200).body, b"first")
        self.assertNotEqual(self.version_at(former, meanwhile=self.cluster.heal), b"first")

    def test_a_first_deploy_holds_up_no_list(self):
        self.start_cluster(1)
        wait = f'while not Path("{self.folder}/loaded").exists(): time.sleep(0.01)\n'
        slow = FILES | {"owned.py": FILES["owned.py"] + wait}
        deploy = self.pool.submit(self.gateway.deploy, "slow", slow)
        wait_until(lambda: "slow" in self.cluster.etcd.entries("sakia/apps/"), "it is claimed")
        self.assertEqual(self.version(), b"first")
        self.assertEqual([app["name"] for app in self.gateway.get("/v1/apps")["apps"]], ["owned"])
        self.assertEqual(len(self.gateway.get("/v1/requests")["requests"]), 1)
        self.open("loaded")
        deploy.result()

    def test_deleted_apps_and_failed_deploys_leave_nothing(self):
        owner = self.start_cluster(2)
        request = submit(self.gateway, "a").expect(202).json()["id"]
        self.gateway.result(request).expect(200)
        self.gateway.upload("broken", FILES | {"owned.py": "import nothing"}).expect(400)
        self.gateway.request("DELETE", "/v1/apps/owned").expect(204)

        def remains():
            keys = "SELECT key FROM sakia.rows UNION ALL SELECT key FROM sakia.chunks"
            return [
                *self.cluster.postgres.sql(keys).split(),
                *self.cluster.etcd.entries("sakia/apps/"),
                *self.cluster.etcd.entries("sakia/owners/"),
                *(path for node in self.cluster.nodes for path in node.data.glob("fetched-1/*")),
            ]

        wait_until(lambda: not remains(), "nothing is left", SETTLING)
        self.gateway.call("owned").expect(404)
        self.gateway.result(request).expect(404)
        owner.deploy("owned", SECOND)
        again = submit(self.gateway, "a").expect(202).json()["id"]
        self.assertNotEqual(again, request)
        self.assertEqual(self.gateway.result(again).body, b"a+")
