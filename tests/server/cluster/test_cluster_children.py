"""Child requests and partial results between the nodes of a cluster."""

import json
from concurrent.futures import ThreadPoolExecutor

from cluster_case import ClusterCase, busy_cluster, insist
from cluster_support import SETTLING, Cluster
from family_case import FamilyCase, files_of, gist, plan
from support import wait_until


class Children(ClusterCase, FamilyCase):
    def deploy_apart(self):
        """Deploys `family`, and an app that it may call and another node coordinates."""
        names = [f"billing{number}" for number in range(20)]
        files = files_of("family")
        files["sakia.toml"] = files["sakia.toml"].replace(
            '["billing", "absent"]', json.dumps(names)
        )
        self.server.deploy("family", files)
        for name in names:
            self.server.deploy(name, files_of(name))
            if self.cluster.owner_of(name) is not self.cluster.owner_of("family"):
                return name
        raise AssertionError("one node has all the apps")

    def test_they_count_once_when_either_coordinator_is_killed(self):
        roles = ["gateway", *["coordinator worker"] * 3]
        self.cluster = self.enterContext(Cluster(roles, shared=self.folder))
        self.server = self.cluster.nodes[0]
        billing = self.deploy_apart()
        large = {"app": billing, "reply_to": "results", "times": 10**6, "filler": "x" * 10**6}
        answer = self.server.result(self.submit(large | {"key": "k"}))
        self.assertEqual(answer.expect(200).body, b"k/=" + b"1" * 10**6 + b";")

        wrong = self.server.result(self.submit({"app": billing, "entry": "chlid"}))
        self.assertIn(b"chlid", wrong.expect(500).body)

        cancelled = self.submit({"app": billing, "gate": self.gate("never"), "reply_to": "parts"})
        (child,) = self.await_starts(1, "never")
        self.server.request("DELETE", f"/v1/requests/{cancelled}").expect(200)
        self.await_state(child, "cancelled")

        counted = {"app": billing, "count": "n", "reply_to": "parts"}
        held = {"app": billing, "gate": self.gate(), "reply_to": "parts"}
        parent = self.submit(*[counted] * 30, held)
        talk = self.talk(before=["a"], gate=self.gate("talk"), after=["b"])
        first = next(self.follow(talk))
        (child,) = self.await_starts()
        for app in ("family", billing):
            former = self.cluster.owner_of(app)
            former.kill()
            wait_until(
                lambda a=app, f=former: self.cluster.owner_of(a) is not f, "it moves", SETTLING
            )
        self.open()
        self.assertEqual(insist(lambda: self.server.result(parent)).expect(200).body, b"31")
        self.assertEqual(self.count_of("n", billing), 30)
        self.assertEqual(set(self.starts_at()), {child})

        events = self.follow(talk, after=first["id"])
        self.assertEqual(gist(next(events)), ("reset", None, None))
        self.assertEqual(gist(next(events)), ("message", "1", "a"))
        self.open("talk")
        self.assertEqual([one["data"] for one in events], ["b", '{"state":"succeeded"}'])

    def test_a_child_is_kept_until_its_parent_on_another_node_is_done(self):
        cluster = Cluster(2, config='retention = "1s"', shared=self.folder)
        self.cluster = self.enterContext(cluster)
        self.server = self.cluster.nodes[0]
        billing = self.deploy_apart()
        self.open()
        self.submit(
            {"app": billing, "gate": self.gate(), "reply_to": "parts"},
            {"gate": self.gate("last"), "reply_to": "parts"},
        )
        (child,) = self.await_starts()
        self.await_state(child, "succeeded")
        self.await_sweep(billing)
        self.assertEqual(self.describe(child)["state"], "succeeded")
        self.open("last")
        self.await_erased(child)

    def test_parents_and_children_spread_over_workers(self):
        roles = ["gateway coordinator", "worker", "worker"]
        self.cluster = self.enterContext(busy_cluster(roles, shared=self.folder))
        self.server = self.cluster.nodes[0]
        self.server.deploy("family", files_of("family"))
        self.assertEqual(self.server.call("family", b"12").expect(200).body, b"144")
        self.assertGreater(
            self.server.get("/v1/status")["nodes"][0]["cluster"]["placed_requests"], 0
        )
        large = {"reply_to": "results", "times": 10**6, "filler": "x" * 10**6}
        answer = self.server.result(self.submit(large))
        self.assertEqual(answer.expect(200).body, b"/=" + b"1" * 10**6 + b";")
        events = self.follow(self.talk(before=["a"], crash=True, after=["b"]))
        kinds = [("message", "1", "a"), ("reset", "1", None), ("message", "2", "a")]
        self.assertEqual(
            list(map(gist, events)), [*kinds, ("message", "2", "b"), ("end", None, None)]
        )

    def test_a_node_that_serves_calls_by_itself_starts_their_children(self):
        self.cluster = self.enterContext(Cluster(1, settings={"epoch": "1s"}))
        edge = self.server = self.cluster.add(parent="a", latency="20ms")
        self.cluster.nodes[0].deploy("family", files_of("family"))

        def is_served_there():
            body = plan({"reply_to": "results", "entry": "read", "name": "nothing"}, count="n")
            answer = insist(lambda: edge.call("family", body, entry="parent")).expect(200)
            self.assertEqual(answer.body, b"/=0;")
            # The coordinator has no record of such a call.
            path = "/v1/requests/" + answer.headers["Sakia-Request-Id"]
            return edge.request("GET", path).status == 404

        wait_until(is_served_there, "the edge serves the calls", SETTLING)

    def serve_at_edge(self):
        """Returns a node that serves `family` by itself, while `billing` is away."""
        cluster = Cluster(1, settings={"epoch": "1s"}, shared=self.folder)
        self.cluster = self.enterContext(cluster)
        root = self.server = cluster.nodes[0]
        self.deploy("family")
        self.deploy("billing")
        root.kill()
        (self.folder / "billing.away").touch()
        root.start()
        edge = cluster.add(parent="a", latency="5ms")
        insist(lambda: root.call("family", b"1")).expect(200)

        def is_served_there():
            answer = insist(lambda: edge.call("family", plan(count="n"), entry="parent"))
            path = "/v1/requests/" + answer.expect(200).headers["Sakia-Request-Id"]
            return edge.request("GET", path).status == 404

        wait_until(is_served_there, "the edge serves the calls", SETTLING)
        return edge

    def test_their_calls_outlast_that_node(self):
        edge = self.serve_at_edge()
        body = plan({"app": "billing", "count": "child"}, count="parent")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(edge.call, "family", body, entry="parent")
            wait_until(lambda: self.count_of("parent") == 1, "its write is stored", SETTLING)
            running = self.server.get("/v1/requests", app="family", state="running")
            self.assertEqual(running["requests"], [])
            edge.kill()
        (self.folder / "billing.away").unlink()
        self.deploy("billing")
        wait_until(lambda: self.count_of("child", "billing") == 1, "the child has run", SETTLING)

    def test_that_node_takes_no_more_calls_while_too_many_children_wait(self):
        edge = self.serve_at_edge()
        # The last call fails the parent, and leaves the others waiting.
        body = plan(*[{"app": "billing"}] * 1000, {"app": "absent"}, count="n")
        for _ in range(100):
            self.assertIn(b"absent", edge.call("family", body, entry="parent").expect(500).body)

        def is_refused():
            return edge.call("family", plan(count="n"), entry="parent").status == 429

        wait_until(is_refused, "it refuses calls", SETTLING)
