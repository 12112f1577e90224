"""The Kafka sink, on librdkafka's mock cluster."""

import ssl
import threading
from contextlib import suppress
from http.client import HTTPException

import kafka_support as kafka
from server_support import Server
from sink_support import drain, sink_app
from support import PATIENCE, TestCase, sakia, wait_until

OPEN = '[sandbox]\nnetwork = ["*"]\nloopback = ["*"]\n'
PASSWORD = "correct horse battery"


class KafkaCase(TestCase):
    def setUp(self):
        super().setUp()
        self.mock = self.enterContext(kafka.MockCluster(3))

    def start_front(self, **options):
        self.front = self.enterContext(kafka.Front(self.mock, 3, **options))

    def app(self, top="", **settings):
        settings = {"brokers": self.front.address, "topic": kafka.TOPIC} | settings
        return sink_app("network = true\n" + top, kind="kafka", **settings)


class Run(KafkaCase):
    def run_app(self, files, *arguments, **options):
        for name, text in files.items():
            self.write(f"app/{name}", text)
        return sakia("run", self.folder / "app", *arguments, **options)

    def test_a_key_picks_the_partition_and_keeps_its_order(self):
        self.start_front()
        words = [f"{key}{number}" for number in range(300) for key in "abcd"]
        self.assert_prints(self.run_app(self.app(), "--text", " ".join(words)), b"")
        self.assertCountEqual(self.front.values(), words)
        for key in "abcd":
            own = [one for one in self.front.committed if one[1] == key.encode()]
            self.assertEqual(len({one[0] for one in own}), 1)
            self.assertEqual([one[2] for one in own], [f"{key}{n}\n".encode() for n in range(300)])

    def test_it_logs_in_over_tls_and_shows_no_secret(self):
        certs = self.folder / "app/certs"
        made = sakia("cluster", "certs", certs, "broker=127.0.0.1", "app=127.0.0.1")
        self.assertEqual(made.returncode, 0, made.stderr)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certs / "ca.pem")
        tls.load_cert_chain(certs / "broker.pem", certs / "broker.key")
        tls.verify_mode = ssl.CERT_REQUIRED
        self.start_front(tls=tls, login=("ann", PASSWORD))
        settings = {"tls": True, "certificate_file": "certs/app.pem", "key_secret": "KEY"}
        settings |= {"sasl": "PLAIN", "user": "ann", "password_secret": "PASSWORD"}

        def run(password, *arguments, **more):
            files = self.app('secrets = ["KEY", "PASSWORD"]', **settings, **more)
            secrets = {"KEY": (certs / "app.key").read_text(), "PASSWORD": password}
            done = self.run_app(
                files, "--text", "one", *arguments, env=secrets | {"SAKIA_LOG": "debug"}
            )
            self.assertNotIn(b"horse", done.stderr)
            return done

        self.assert_prints(run(PASSWORD, ca_file="certs/ca.pem"), b"")
        wrong = run("another horse battery", "--timeout", "3s", ca_file="certs/ca.pem")
        self.assert_fails(wrong, 1, "SASL authentication error")
        self.assert_fails(run(PASSWORD, "--timeout", "3s"), 1, "certificate verify failed")
        self.assertEqual(self.front.values(), ["one"])

    def test_only_its_own_settings_are_taken(self):
        self.start_front()
        login = {"sasl": "PLAIN", "user": "ann", "password_secret": "PASSWORD"}
        for settings, words in (
            ({'"plugin.library.paths"': "x"}, "plugin.library.paths"),
            ({"sasl": "GSSAPI"}, "must be one of"),
            ({"brokers": "ssl://a:1"}, "is not HOST:PORT"),
            ({"brokers": []}, "must name a broker"),
            ({"topic": "^a.*"}, "letters, digits"),
            ({"ca_file": "app.py"}, "needs tls = true"),
            ({"tls": True, "ca_file": "app.py"}, "is not a PEM file"),
            (login, '"secrets"'),
        ):
            with self.subTest(settings):
                self.assert_fails(self.run_app(self.app(**settings), "--text", "one"), 2, words)


class OnAServer(KafkaCase):
    def setUp(self):
        super().setUp()
        self.start_front()
        self.server = self.enterContext(Server(config=OPEN))
        self.server.deploy("lines", self.app())

    def send(self, text):
        self.server.submit("lines", text.encode())

    def assert_has(self, *values):
        drain(self.server).expect(204)
        self.assertCountEqual(self.front.values(), values)

    def test_a_kill_on_either_side_of_the_commit_doubles_and_loses_nothing(self):
        def die():
            self.server.kill()
            has_died.set()
            raise ConnectionError

        sent = []
        for moment in ("after_commit", "before_commit", "after_commit"):
            has_died = threading.Event()
            setattr(self.front, moment, die)
            words = [f"{key}{len(sent)}" for key in "abc"]
            with suppress(ConnectionError, HTTPException):  # The kill may come before its answer.
                self.send(" ".join(words))
            self.assertTrue(has_died.wait(PATIENCE))
            self.assertEqual(words[0] in self.front.values(), moment == "after_commit")
            self.server.start()
            sent += words
            self.assert_has(*sent)

    def test_a_former_writer_cannot_commit(self):
        is_committing, may_commit = threading.Event(), threading.Event()
        self.addCleanup(may_commit.set)
        self.front.before_commit = lambda: (is_committing.set(), may_commit.wait())
        self.send("one")
        self.assertTrue(is_committing.wait(PATIENCE))
        self.server.kill()
        self.server.start()
        self.assert_has("one")
        may_commit.set()
        wait_until(lambda: self.front.fenced_commits == 1, "its commit is refused")
        self.assert_has("one")

    def test_errors_of_the_broker_double_and_lose_nothing(self):
        def cut_off():
            raise ConnectionError

        sent = []
        for api, error in (
            (kafka.PRODUCE, 6),  # NOT_LEADER_OR_FOLLOWER
            (kafka.PRODUCE, 10),  # MESSAGE_TOO_LARGE
            (kafka.ADD_PARTITIONS, 51),  # CONCURRENT_TRANSACTIONS
            (kafka.TXN_OFFSET_COMMIT, 30),  # GROUP_AUTHORIZATION_FAILED
            (kafka.END_TXN, 47),  # INVALID_PRODUCER_EPOCH
            (kafka.END_TXN, 15),  # COORDINATOR_NOT_AVAILABLE
        ):
            self.mock.inject(api, error)
            sent += (words := [f"{key}{len(sent)}" for key in "abc"])
            self.send(" ".join(words))
            self.assert_has(*sent)
            self.assertEqual(self.mock.injected_left(api), 0)
        self.assertIn("Message size too large", self.server.log())

        self.front.after_commit = cut_off
        self.send("last")
        self.assert_has(*sent, "last")

    def test_a_slow_group_coordinator_aborts_no_transaction(self):
        self.mock.inject(kafka.TXN_OFFSET_COMMIT, 14, 14)  # COORDINATOR_LOAD_IN_PROGRESS
        self.send("one")
        self.assert_has("one")
        self.assertEqual(self.mock.injected_left(kafka.TXN_OFFSET_COMMIT), 0)
        self.assertNotIn("cannot write", self.server.log())

    def test_a_deploy_corrects_a_prefix_that_the_brokers_refuse(self):
        def is_stuck():
            sinks = self.server.get("/v1/apps/lines")["sinks"]
            return any(one["backlog_objects"] == 1 and one["error"] for one in sinks)

        self.front.denied_prefixes = ("wrong-",)
        self.server.deploy("lines", self.app(id_prefix="wrong-"))
        wait_until(lambda: "wrong-" in self.server.log(), "its ID is refused")
        self.send("one")
        wait_until(is_stuck, "it has a backlog")
        self.server.kill()  # Then the backlog is in doubt.
        self.server.start()
        wait_until(is_stuck, "it fails again")
        self.server.deploy("lines", self.app(id_prefix="right-"))
        self.assert_has("one")

    def test_it_keeps_to_the_sandbox(self):
        files = self.app()
        files["sakia.toml"] = files["sakia.toml"].replace("network = true", "")
        self.assertIn(b"needs network = true", self.server.upload("lines", files).expect(400).body)
        files = self.app(tls=True, ca_file=self.write("ca.pem", "-----BEGIN"))
        self.assertIn(b"sandbox.read_only", self.server.upload("lines", files).expect(400).body)
