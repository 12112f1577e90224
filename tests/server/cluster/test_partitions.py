"""One app's requests, spread over the coordinators of a cluster."""

import functools
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster_case import ClusterCase, insist
from cluster_support import SETTLING, Cluster
from edge_support import EDGE, visit
from partitions_case import PartitionsCase, apart, origin_of
from support import PATIENCE, wait_until

MOST = 30
ADOPTED = "adopted a follower's partition"


def spread_cluster(nodes, shared, **more):
    return Cluster(
        nodes, "--executors", 2, *EDGE, settings={"follow_rate": 1}, shared=shared, **more
    )


def origin_at(node):
    return origin_of(
        insist(lambda: node.call("apart", b"x")).expect(200).headers["Sakia-Request-Id"]
    )


def await_partitions(nodes):
    def has_spread():
        return len({origin_at(node) for node in nodes}) == len(nodes)

    wait_until(has_spread, "each node takes calls", SETTLING)


def claims_in(cluster):
    return {claim["node"] for claim in cluster.etcd.entries("sakia/followers/").values()}


class Partitions(PartitionsCase, ClusterCase):
    partitions = 3

    @classmethod
    def setUpClass(cls):
        config = f"limits.app_requests = {MOST}\n"
        roles = ["", "", "", "gateway"]
        cls.cluster = cls.enterClassContext(
            spread_cluster(roles, cls.share_folders(), config=config)
        )
        *cls.nodes, cls.server = cls.cluster.nodes

    def setUp(self):
        super().setUp()
        self.shared = self.folder
        self.server.deploy("apart", apart())
        self.addCleanup(self.server.request, "DELETE", "/v1/apps/apart")
        await_partitions(self.nodes)

    def doors(self):
        return self.nodes

    def test_a_gateway_that_is_no_coordinator_spreads_its_calls(self):
        self.assertEqual(len({origin_at(self.server) for _ in range(12)}), 3)

    def test_visitors_are_served_where_they_arrive(self):
        for node in self.nodes:
            with node.machine.entered():
                self.assertEqual(visit(node, "/apart").body, b"one")
        listed = self.server.get("/v1/requests", app="apart", limit=3)["requests"]
        self.assertEqual([one["entry"] for one in listed], ["serve"] * 3)
        self.assertEqual(len({origin_of(one["id"]) for one in listed}), 3)

    def test_the_apps_limit_and_the_status_count_all_nodes(self):
        for _ in range(MOST // 3):
            self.submit_everywhere(entry="ask")
        self.assertEqual(self.server.get("/v1/apps/apart")["active_requests"], MOST)
        status = self.server.get("/v1/status")
        self.assertEqual(status["requests"]["active"], MOST)
        self.assertEqual([a["name"] for a in status["apps"]].count("apart"), 1)
        wait_until(lambda: {one.status for one in self.answers()} == {429}, "all refuse")


class KeyedLoad:
    """Keyed calls without a break, each repeated until it is answered."""

    def __init__(self, test, gateway):
        self.test, self.gateway, self.answered = test, gateway, {}
        self._stopping = threading.Event()
        test.addCleanup(self._stopping.set)
        self._loops = [test.pool.submit(self._run, prefix) for prefix in "xyz"]

    def call(self, key):
        send = functools.partial(self.gateway.call, "apart", key, {"Idempotency-Key": key})
        answer = insist(send).expect(200)
        assert answer.body.decode() == f"one:{key}", answer.body
        return answer.headers["Sakia-Request-Id"]

    def _run(self, prefix):
        for key in (f"{prefix}{number}" for number in itertools.count()):
            if self._stopping.wait(0.1):
                return
            self.answered[key] = self.call(key)

    def finish(self):
        """Checks that each key has one request, and that there is no other."""
        self._stopping.set()
        for loop in self._loops:
            loop.result(PATIENCE)
        self.test.assertEqual({key: self.call(key) for key in self.answered}, self.answered)
        listed, page = [], {}
        while page.get("before", True):
            found = self.gateway.get("/v1/requests", app="apart", limit=1000, **page)
            listed += [
                one for one in found["requests"] if one["durable"] and one["entry"] == "echo"
            ]
            page = {"before": found["next"]}
        self.test.assertEqual(Counter(one["id"] for one in listed), Counter(self.answered.values()))
        self.test.assertGreater(len({origin_of(one) for one in self.answered.values()}), 1)


class Faults(ClusterCase):
    def setUp(self):
        super().setUp()
        self.pool = ThreadPoolExecutor(8)
        self.addCleanup(self.pool.shutdown, wait=False)
        self.cluster = self.enterContext(spread_cluster(["", "", "", "gateway"], self.folder))
        *self.nodes, self.gateway = self.cluster.nodes
        self.gateway.deploy("apart", apart())
        self.home = self.cluster.owner_of("apart")
        self.followers = [node for node in self.nodes if node is not self.home]
        wait_until(
            lambda: origin_at(self.gateway) and len(claims_in(self.cluster)) == 2, "they follow"
        )
        await_partitions(self.nodes)

    def ask_at(self, node):
        """A request of that node's partition, which waits for its verdict."""
        await_partitions([self.home, node])
        request = node.submit("apart", b"x", entry="ask")
        self.assertNotEqual(origin_of(request), origin_at(self.home))
        return request

    def assert_goes_on(self, request, answer=b"one:yes"):
        path = f"/v1/requests/{request}/buckets/review?key=verdict"
        key = {"Idempotency-Key": "verdict"}
        insist(lambda: self.gateway.request("POST", path, b"yes", headers=key)).expect(204)
        self.assertEqual(insist(lambda: self.gateway.result(request)).expect(200).body, answer)

    def await_adoptions(self, count):
        wait_until(lambda: self.home.log().count(ADOPTED) >= count, "the home adopts", SETTLING)

    def test_followers_are_killed_frozen_and_drained_under_load(self):
        load = KeyedLoad(self, self.gateway)
        one, other = self.followers
        lost, kept = self.ask_at(one), self.ask_at(other)
        one.kill()
        self.assert_goes_on(lost)
        self.await_adoptions(1)

        other.freeze()
        self.home.request("PATCH", "/v1/apps/apart", {"paused": True}).expect(200)
        self.await_adoptions(2)
        self.home.request("PATCH", "/v1/apps/apart", {"paused": False}).expect(200)
        self.assert_goes_on(kept)
        other.thaw()
        wait_until(lambda: "has lost its lease" in other.log(), "it notices", SETTLING)
        other.await_health()

        handed_over = self.ask_at(other)
        closed = self.write("closed", "")
        call = self.pool.submit(
            other.call, "apart", b"7", entry="gated", **{"param.folder": self.folder}
        )
        wait_until((self.folder / "runs").exists, "the call runs")
        drain = self.pool.submit(other.drain)
        wait_until(lambda: self.cluster.members()[other.name]["draining"], "it drains")
        closed.unlink()
        self.assertEqual((call.result().expect(200).body, drain.result()), (b"one:7", 0))
        self.assert_goes_on(handed_over)
        self.await_adoptions(3)
        load.finish()
        self.assertEqual(claims_in(self.cluster), set())
        partitions = "SELECT count(*) FROM sakia.partitions WHERE number <> 0"
        self.assertEqual(self.cluster.postgres.sql(partitions).strip(), "0")

    def test_the_home_dies_and_a_follower_takes_its_place(self):
        load = KeyedLoad(self, self.gateway)
        asked = {node: self.ask_at(node) for node in self.followers}
        retried = [self.ask_at(node) for node in self.followers]
        for request in retried:
            self.gateway.request("DELETE", f"/v1/requests/{request}").expect(200)
            self.gateway.request("POST", f"/v1/requests/{request}/retry").expect(202)
        origins = {node: origin_at(node) for node in self.followers}
        former = self.home
        former.kill()
        wait_until(lambda: self.cluster.owner_of("apart") is not former, "it moves", SETTLING)
        self.home = self.cluster.owner_of("apart")
        (bystander,) = (node for node in self.followers if node is not self.home)
        self.await_adoptions(1)
        await_partitions([self.home, bystander])
        self.assertEqual(origin_at(bystander), origins[bystander])
        self.assertEqual(claims_in(self.cluster), {bystander.name})
        for request in (*retried, asked[self.home]):
            self.assert_goes_on(request)
        load.finish()

        # The bystander's request keeps its version through further deploys and another move.
        for label in ("two", "three"):
            self.gateway.deploy("apart", apart(label))
        former.start()
        wait_until(lambda: self.cluster.owner_of("apart") is former, "it moves back", SETTLING)
        self.assertEqual(len(self.gateway.get("/v1/apps/apart")["versions"]), 2)
        self.assertNotIn("no longer following", bystander.log())
        bystander.kill()
        self.assert_goes_on(asked[bystander])

    def test_a_pause_holds_once_it_is_answered_although_the_home_leaves_meanwhile(self):
        self.cluster.partition(self.home, *self.followers)
        pause = self.pool.submit(self.home.request, "PATCH", "/v1/apps/apart", {"paused": True})
        # A call that the pause overtakes waits until its time limit.
        wait_until(
            lambda: self.home.call("apart", b"x", timeout="200ms").status == 503,
            "the pause is stored",
        )
        drain = self.pool.submit(self.home.drain)
        if pause.result().status == 200:
            for answer in self.pool.map(lambda node: node.call("apart", b"x"), self.followers):
                self.assertIn(b"is paused", answer.expect(503).body)
        else:
            self.assertIn(b"is stopping", pause.result().expect(503).body)
        self.assertEqual(drain.result(), 0)
        self.assertIn("handing the app over", self.home.log())

    def test_a_draining_home_hands_over_to_a_follower_and_no_call_fails(self):
        asked = [self.ask_at(node) for node in self.followers]
        drain = self.pool.submit(self.home.drain)
        while not drain.done():
            for node in (*self.followers, self.gateway):
                self.assertEqual(node.call("apart", b"x").expect(200).body, b"one:x")
        self.assertEqual(drain.result(), 0)
        self.assertIn("no longer following", self.cluster.owner_of("apart").log())
        for request in asked:
            self.assert_goes_on(request)

    def test_a_follower_that_is_cut_off_from_its_home_pauses_until_it_hears_again(self):
        def states_of(request):
            return [one["state"] for one in follower.get(f"/v1/requests/{request}")["invocations"]]

        follower = self.followers[0]
        request = self.ask_at(follower)
        self.cluster.partition(follower, self.home)
        self.home.request("PATCH", "/v1/apps/apart", {"paused": True}).expect(200)
        path = f"/v1/requests/{request}/buckets/review?key=verdict"
        follower.request("POST", path, b"yes").expect(204)
        self.assertEqual(states_of(request), ["paused"])
        self.home.request("PATCH", "/v1/apps/apart", {"paused": False}).expect(200)
        self.cluster.heal()
        self.assertEqual(insist(lambda: follower.result(request)).expect(200).body, b"one:yes")
