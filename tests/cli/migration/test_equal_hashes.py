"""Apps whose names have the same hash, in a cluster."""

from concurrent.futures import ThreadPoolExecutor

from cluster_case import ClusterCase, insist
from coordinator_case import FILES
from move_support import MoveTest
from support import sakia

TWINS = ("tenant-6", "tenant-1730")


def deploy(node, name):
    node.deploy(name, FILES | {"sakia.toml": FILES["sakia.toml"].replace('"owned"', f'"{name}"')})


class EqualHashes(MoveTest, ClusterCase):
    def requests_at(self, node):
        """Makes a call and a firing in each app, and gives the app of each request."""
        found = {}
        for name in TWINS:
            node.submit(name, b"x")
            self.assertTrue(self.firings(node, name))
            found |= {one["id"]: name for one in node.get("/v1/requests", app=name)["requests"]}
        return found

    def assert_found(self, node, requests):
        for request, name in requests.items():
            answer = insist(lambda request=request: node.request("GET", f"/v1/requests/{request}"))
            self.assertEqual(answer.expect(200).json()["app"], name)

    def test_each_keeps_its_requests_through_a_takeover_a_loss_of_etcd_and_a_restore(self):
        cluster = self.empty_cluster()
        a, b = cluster.nodes
        a.start()
        deploy(a, TWINS[0])
        deploy(a, TWINS[1])
        b.start()
        self.assert_found(b, self.requests_at(a))
        self.assertEqual(a.drain(), 0)
        requests = self.requests_at(b)
        self.assertEqual(len({request[:6] for request in requests}), 2)
        self.assert_found(b, requests)
        backup = self.folder / "backup"
        self.assert_says(sakia("backup", backup, env=b.client_env), "wrote")

        self.assertEqual(b.drain(), 0)
        cluster.etcd.ask("kv/deleterange", **cluster.etcd._range("sakia/apps/"))
        b.start()
        for name in reversed(TWINS):
            deploy(b, name)
        self.assert_found(b, requests)
        b.kill()

        node = self.empty_cluster().nodes[0]
        self.assert_says(sakia("restore", backup, *self.config_of(node)), "2 apps")
        node.start()
        self.assert_found(node, requests | self.requests_at(node))

    def test_both_may_be_deployed_at_once(self):
        cluster = self.empty_cluster()
        for node in cluster.nodes:
            node.start()
        with ThreadPoolExecutor() as pool:
            list(pool.map(deploy, cluster.nodes, TWINS))
        a, b = cluster.nodes
        self.assert_found(b, self.requests_at(a))
