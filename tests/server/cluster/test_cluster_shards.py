"""A cluster whose nodes have several shards."""

import http.client
from concurrent.futures import ThreadPoolExecutor

from cluster_case import ClusterCase, insist
from cluster_support import EVERY_SHARD, SETTLING, Cluster
from edge_support import EDGE, edge_port, metric, visit
from partitions_case import PartitionsCase, apart, doors_to, origin_of
from support import PATIENCE, wait_until


def sharded_cluster(nodes, shared, **own_settings):
    settings = {"follow_rate": 1, **EVERY_SHARD, **own_settings}
    return Cluster(nodes, "--shards", 2, "--executors", 4, *EDGE, settings=settings, shared=shared)


def origins_at(test, nodes):
    answers = [door.call("apart", b"x") for node in nodes for door in doors_to(test, node, 6)]
    return {origin_of(one.expect(200).headers["Sakia-Request-Id"]) for one in answers}


def await_shards(test, nodes):
    wait_until(lambda: len(origins_at(test, nodes)) == 2 * len(nodes), "all take calls", SETTLING)


class ShardsOfNodes(PartitionsCase, ClusterCase):
    partitions = 4

    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(
            sharded_cluster(["", "", "gateway"], cls.share_folders())
        )
        *cls.nodes, cls.server = cls.cluster.nodes

    def setUp(self):
        super().setUp()
        self.shared = self.folder
        self.server.deploy("apart", apart())
        self.addCleanup(self.server.request, "DELETE", "/v1/apps/apart")
        await_shards(self, self.nodes)

    def doors(self):
        return [door for node in self.nodes for door in doors_to(self, node, 6)]

    def test_visitors_reach_every_shard(self):
        for node in self.nodes:
            with node.machine.entered():
                port = edge_port(node)
                visitors = [
                    http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
                    for _ in range(4)
                ]
                for one in visitors:
                    one.connect()
                    self.addCleanup(one.close)
            for one in visitors:
                self.assertEqual(visit(node, "/apart", connection=one).body, b"one")
        listed = self.server.get("/v1/requests", app="apart", limit=8)["requests"]
        self.assertEqual([one["entry"] for one in listed], ["serve"] * 8)
        self.assertEqual(len({origin_of(one["id"]) for one in listed}), 4)

    def test_all_shards_of_a_gateway_pass_calls_on_and_count_them(self):
        before = metric(self.server, "gateway_passed_calls_total")
        origins_at(self, [self.server])
        self.assertEqual(metric(self.server, "gateway_passed_calls_total") - before, 6)


class ShardFaults(ClusterCase):
    def start_cluster(self, **settings):
        self.cluster = self.enterContext(sharded_cluster(2, self.folder, **settings))
        self.cluster.nodes[0].deploy("apart", apart())
        self.home = self.cluster.owner_of("apart")
        (self.follower,) = (node for node in self.cluster.nodes if node is not self.home)
        await_shards(self, self.cluster.nodes)

    def ask_at(self, node, prefix):
        """Requests of both its shards that wait for their verdicts, by their keys."""
        asked = {
            f"{prefix}{number}": door.submit(
                "apart", b"x", {"Idempotency-Key": f"{prefix}{number}"}, entry="ask"
            )
            for number, door in enumerate(doors_to(self, node, 6))
        }
        self.assertEqual(len({origin_of(request) for request in asked.values()}), 2)
        return asked

    def assert_go_on(self, node, asked):
        for key, request in asked.items():
            headers = {"Idempotency-Key": key}
            path = f"/v1/requests/{request}/buckets/review?key=verdict"
            insist(lambda p=path, h=headers: node.request("POST", p, b"yes", headers=h)).expect(204)
            answer = node.call("apart", b"x", headers, entry="ask").expect(200)
            self.assertEqual(
                (answer.headers["Sakia-Request-Id"], answer.body), (request, b"one:yes")
            )

    def test_requests_of_all_shards_outlast_their_nodes_and_a_change_of_shards(self):
        self.start_cluster()
        of_follower, of_home = self.ask_at(self.follower, "f"), self.ask_at(self.home, "h")
        self.follower.kill()
        self.assert_go_on(self.home, of_follower)
        self.home.kill()
        self.cluster.await_members()
        self.home.options = ("--shards", 3)
        del self.home.settings["short_call"]
        self.home.start()
        self.assert_go_on(self.home, of_home | of_follower)
        # Nothing shows yet that its calls need no other node.
        self.assertEqual(len(origins_at(self, [self.home])), 1)

    def test_a_follower_that_becomes_the_home_answers_for_events_that_its_shards_had(self):
        self.start_cluster(short_call="999ms")  # So a new home begins with its first shard alone.
        asked = self.ask_at(self.follower, "f")
        self.assert_go_on(self.follower, asked)
        self.assertEqual(self.home.drain(), 0)
        wait_until(lambda: self.cluster.owner_of("apart") is self.follower, "it moves", SETTLING)
        for request in asked.values():
            path = f"/v1/requests/{request}/events"
            answer = insist(lambda p=path: self.follower.request("GET", p)).expect(200)
            self.assertIn(b"succeeded", answer.body)

    def test_a_hand_over_waits_for_the_calls_of_all_shards_and_keeps_their_requests(self):
        self.start_cluster()
        asked = self.ask_at(self.follower, "f") | self.ask_at(self.home, "h")
        closed, runs = self.write("closed", ""), self.folder / "runs"
        with ThreadPoolExecutor(5) as pool:
            calls = [
                pool.submit(
                    door.call, "apart", b"7", entry="gated", **{"param.folder": self.folder}
                )
                for door in doors_to(self, self.home, 4)
            ]
            wait_until(lambda: runs.exists() and len(runs.read_text().split()) == 4, "all run")
            drain = pool.submit(self.home.drain)
            wait_until(lambda: "no longer following" in self.follower.log(), "it leaves", SETTLING)
            closed.unlink()
            answers = [call.result().expect(200) for call in calls]
            while not drain.done():
                self.follower.call("apart", b"x").expect(200)
            self.assertEqual(drain.result(), 0)
        self.assertEqual(len({origin_of(one.headers["Sakia-Request-Id"]) for one in answers}), 2)
        self.assert_go_on(self.follower, asked)

        # The app comes back to shards that have had it, and leaves them again.
        await_shards(self, [self.follower])
        asked = self.ask_at(self.follower, "again")
        self.home.start()
        wait_until(lambda: self.cluster.owner_of("apart") is self.home, "it moves", SETTLING)
        await_shards(self, self.cluster.nodes)
        self.assert_go_on(self.follower, asked)
