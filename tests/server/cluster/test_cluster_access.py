"""Who gets into a cluster, and what it answers while it has no etcd or PostgreSQL."""

import shutil
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from cluster_case import ClusterCase, busy_cluster, insist, nodes_that_ran
from cluster_support import PASSWORD, SETTLING
from support import APPS, PATIENCE, open_to_functions, sakia, wait_until


class AccessCase(ClusterCase):
    def spread_over(self, gateway, count):
        """Gives the nodes that ran a request which needs so many."""
        (meet := self.folder / "meet").mkdir()
        params = {
            "param.meet": open_to_functions(meet),
            "param.nodes": count,
            "param.to": "immediate",
        }
        answer = gateway.call("spread", **params, timeout=f"{SETTLING}s").expect(200)
        return nodes_that_ran(gateway, answer.headers["Sakia-Request-Id"], "work")


class SecureTest(AccessCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(busy_cluster(2, shared=cls.share_folders()))
        cls.first = cls.cluster.nodes[0]
        cls.first.deploy("spread", APPS / "spread")

    def newcomer(self, **settings):
        node = self.cluster.new_node(**settings)
        self.addCleanup(self.cluster.await_members, *self.cluster.nodes[:2])
        self.addCleanup(node.kill)
        return node

    def assert_refused(self, node, *words):
        self.assertEqual(node.launch().wait(PATIENCE), 1, node.log())
        for word in words:
            self.assertIn(word, node.log())
        self.assertNotIn("hunter2", node.log())
        self.assertEqual(set(self.cluster.members()), {"a", "b"})

    def test_no_port_answers_without_a_certificate(self):
        addresses = self.cluster.members()["a"]["addresses"]
        self.assertEqual(set(addresses), {"control", "data", "calls"})
        context = ssl.create_default_context(cafile=self.cluster.certificates / "ca.pem")
        for name, address in addresses.items():
            host, port = address.split(":")
            with self.first.machine.entered():
                plain = socket.create_connection((host, port), PATIENCE)
            with self.subTest(name), plain, context.wrap_socket(plain, server_hostname=host) as tls:
                self.assertRaisesRegex(ssl.SSLError, "certificate required", tls.recv, 1)

    def test_a_node_from_another_authority_gets_no_work(self):
        stranger = self.newcomer(roles="worker", tls=self.folder / "other")
        self.assertEqual(sakia("cluster", "certs", self.folder / "other", stranger).returncode, 0)
        stranger.start()
        advice = "both nodes need certificates from one CA"
        wait_until(lambda: advice in self.cluster.logs(), "the log says what is wrong", SETTLING)
        self.assertEqual(self.spread_over(self.first, 2), {"a", "b"})
        self.assertEqual(stranger.get("/v1/status")["invocations"]["done"], 0)

    def test_wrong_passwords(self):
        node = self.newcomer()
        node.settings["etcd"]["password"] = "hunter2"
        self.assert_refused(node, "authentication failed")
        node = self.newcomer()
        node.settings["postgres"] = node.settings["postgres"].replace(quote(PASSWORD), "hunter2")
        self.assert_refused(node, "the password", "PostgreSQL at")

    def test_a_password_file_from_windows(self):
        node = self.newcomer(roles="coordinator")
        file = self.write("password", b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n")
        del node.settings["etcd"]["password"]
        node.settings["etcd"]["password_file"] = file
        node.start()
        self.assertIn(node.name, self.cluster.members())
        self.assertEqual(node.drain(), 0)

    def test_a_name_that_is_taken(self):
        self.assert_refused(self.newcomer(node="a"), '"a"')


class SecretsTest(AccessCase):
    def test_functions_cannot_read_keys_or_passwords_in_a_folder_that_they_see(self):
        cluster = self.enterContext(busy_cluster(1, shared=open_to_functions(self.folder)))
        (node,) = cluster.nodes
        self.assertEqual(node.drain(), 0)
        certs = shutil.copytree(cluster.certificates, self.folder / "certs")
        password = self.write("password", PASSWORD)
        for path in (certs, password, *certs.iterdir()):
            path.chmod(0o755)
        node.settings["tls"] = certs
        del node.settings["etcd"]["password"]
        node.settings["etcd"]["password_file"] = password
        pgpass = self.write(".pgpass", f"*:*:*:*:{PASSWORD}")
        pgpass.chmod(0o755)
        node.env = {**node.env, "HOME": self.folder, "PGPASSWORD": PASSWORD}
        node.settings["postgres"] = node.settings["postgres"].replace(":" + quote(PASSWORD), "")
        node.start()
        node.deploy("inmate", APPS / "inmate")

        def read(path):
            code = f"result = open({str(path)!r}).read()"
            return node.call("inmate", code.encode()).expect(200).body.decode()

        self.assertIn("BEGIN CERTIFICATE", read(certs / "a.pem"))
        for secret in (certs / "a.key", certs / "ca.key", password, pgpass):
            with self.subTest(secret.name):
                self.assertIn(read(secret), ("''", "'EACCES'"))
        self.assertNotIn(PASSWORD, read("/proc/self/environ"))


class PlainTest(AccessCase):
    def setUp(self):
        super().setUp()
        self.cluster = self.enterContext(busy_cluster(2, shared=self.folder, secure=False))
        self.first = self.cluster.nodes[0]

    def test_an_insecure_cluster_with_an_advertised_address(self):
        self.cluster.need_namespaces()
        node = self.cluster.new_node(host="0.0.0.0", control_port=7255, insecure=None)
        node.settings["advertise"] = node.machine.ip
        self.assertEqual(node.launch().wait(PATIENCE), 2)
        node.settings["insecure"] = True
        node.start()
        addresses = self.cluster.members()["c"]["addresses"]
        self.assertEqual(addresses["control"], f"{node.machine.ip}:7255")
        node.deploy("spread", APPS / "spread")
        self.assertEqual(self.spread_over(self.first, 3), set("abc"))

    def test_clusters_of_other_names_share_the_stores_and_nothing_else(self):
        other = self.cluster.add(name="other", node="a")
        for node, text in ((self.first, b"ours"), (other, b"theirs")):
            self.assertEqual(node.get("/v1/apps")["apps"], [])
            node.deploy("workshop", APPS / "workshop")
            answer = node.call("workshop", text, {"Idempotency-Key": "k"})
            self.assertEqual(answer.expect(200).body, text)
        self.assertEqual(len(other.get("/v1/status")["nodes"]), 1)

    def test_a_gateway_that_cannot_reach_a_live_coordinator_says_so(self):
        self.first.deploy("workshop", APPS / "workshop")
        owner = self.cluster.owner_of("workshop")
        (gateway,) = set(self.cluster.nodes) - {owner}
        gateway.call("workshop", b"opens a connection").expect(200)
        self.cluster.partition(gateway, owner)
        self.assertTrue(gateway.call("workshop", b"lost").expect(503).json()["in_doubt"])
        self.assertEqual(set(self.cluster.members()), {"a", "b"})
        self.cluster.heal()
        self.assertEqual(insist(lambda: gateway.call("workshop", b"back")).body, b"back")

    def test_without_postgres_only_what_must_be_stored_is_refused(self):
        self.first.deploy("workshop", APPS / "workshop")
        self.cluster.postgres.kill()
        self.assertEqual(self.first.call("workshop", b"now").expect(200).body, b"now")
        keyed = (b"later", {"Idempotency-Key": "k"})
        self.assertIn("Retry-After", self.first.call("workshop", *keyed).expect(503).headers)
        self.cluster.postgres.start()
        self.assertEqual(insist(lambda: self.first.call("workshop", *keyed)).body, b"later")

    def test_without_etcd_running_work_goes_on(self):
        self.first.deploy("workshop", APPS / "workshop")
        gate = self.folder / "gate"
        waiting = self.enterContext(ThreadPoolExecutor()).submit(
            self.first.call, "workshop", bytes(gate), entry="block", timeout=f"{SETTLING}s"
        )
        wait_until(lambda: self.first.get("/v1/status")["invocations"]["running"], "it runs")
        self.cluster.etcd.kill()
        wait_until(lambda: "etcd" in self.first.log(), "the node has noticed", SETTLING)
        gate.touch()
        self.assertEqual(waiting.result().expect(200).body, b"released")
