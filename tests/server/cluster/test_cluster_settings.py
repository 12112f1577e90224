"""The [cluster] table and `sakia cluster certs`: what is refused before anything starts."""

import stat
import subprocess

from support import TestCase, sakia

STORES = 'etcd = "127.0.0.1:1"\npostgres = "postgresql://127.0.0.1:1"\n'


class SettingsTest(TestCase):
    def refuses(self, table, *words, command=("serve",)):
        file = self.write("node.toml", "[cluster]\n" + table)
        done = sakia(*command, "--config", file, "--data-dir", self.folder / "data")
        self.assert_fails(done, 2, *words)
        self.assertFalse((self.folder / "data").exists())
        return done.stderr.decode()

    def test_a_slip_gets_its_line_and_the_nearest_name(self):
        for table, *words in (
            (STORES + 'forward_afer = "1ms"', "node.toml:4:", 'did you mean "forward_after"'),
            (STORES + 'roles = ["wroker"]', "node.toml:4:", 'did you mean "worker"'),
            ('postgres = "port=1"\n[cluster.etcd]\nadress = "a:1"', ":4:", 'mean "address"'),
            (STORES + '[cluster.tls]\ncert = "x"', ":5:", "[cluster.tls]"),
            ('etcd = "127.0.0.1:1"', 'needs the key "postgres"'),
            ('etcd = "127.0.0.1:1"\npostgresql = "port=1"', 'did you mean "postgres"'),
        ):
            with self.subTest(table):
                self.refuses(table, *words)

    def test_wrong_values(self):
        for line, *words in (
            ("roles = []", "must be such as"),
            ('node = "a b"', "letters, digits"),
            ('host = "example.test"', "not an IP address"),
            ('host = "0.0.0.0"', "advertise"),
            ('advertise = "::"', "the one address"),
            ("data_port = 65536", "0 to 65535"),
            ("data_port = 7\ncalls_port = 7", "calls_port", "twice"),
            ('ride_size = "1GiB"', "4 MiB"),
            ('parent = "cloud"', 'needs the key "latency"'),
            ('node = "a"\nparent = "a"', "another node"),
            ('latency = "5ms"', "there is none"),
            ('parent = "a"\nlatency = "5ms"\nbandwidth = "5MB"', "bytes a second"),
            ("speed = 0.0", "0.001 to 1000"),
            ("speed = nan", "0.001 to 1000"),
            ('placement = "best"', "cloud-data"),
            ('epoch = "10ms"', "at least 1s"),
            ("forward_after = 5", "forward_after"),
            ("tls = true", "sakia cluster certs"),
            ('tls = "nowhere"', "nowhere/ca.pem", "No such file"),
            ('insecure = "yes"', "true or false"),
        ):
            with self.subTest(line):
                self.refuses(STORES + line, "node.toml:", *words)

    def test_it_does_not_listen_beyond_loopback_without_tls(self):
        self.refuses(STORES + 'host = "192.0.2.1"', ":4:", "without TLS", "insecure = true")
        self.refuses(STORES + 'host = "::"\nadvertise = "::1"', "without TLS")

    def test_no_message_shows_a_password(self):
        self.write("two-lines", "hunter2\nhunter2\n")
        for etcd, word in (
            ('"http://:hunter2@127.0.0.1:1"', "not a URL"),
            ('{address = "127.0.0.1:1", password_file = "two-lines"}', "one line"),
            ('{address = "127.0.0.1:1", pasword = "hunter2"}', 'mean "password"'),
            ('{address = "127.0.0.1:1", password = ["hunter2"]}', "text in quotes"),
        ):
            with self.subTest(etcd):
                said = self.refuses(f'postgres = "port=1"\netcd = {etcd}', word)
                self.assertNotIn("hunter2", said)

    def test_wrong_connection_strings(self):
        for postgres, word in (
            ('""', "must be such as"),
            ('{password = "hunter2"}', "must be such as"),
            ('"127.0.0.1:1"', "postgresql://USER@HOST"),
            ('"postgresql://me:hunter2@[::1"', "connection string"),
            ('"postgresql://me:hunter2%@127.0.0.1:1"', "%25"),
            ('"postgresql://me:a@hunter2@127.0.0.1:1"', "%40"),
            ('"postgresql://me:hunter2/a@127.0.0.1:1"', "%2F"),
            ('"postgresql://me:1/hunter2@127.0.0.1:1"', "%2F"),
            ('"port=1 password=a hunter2"', "connection string"),
            ('"port=1 password=hunter2 sslmode=strong"', "invalid sslmode"),
            ('"host=127.0.0.1,::1 port=1,1,1 password=hunter2"', "3 port numbers"),
        ):
            with self.subTest(postgres):
                said = self.refuses(f'etcd = "[::1]:1"\npostgres = {postgres}', ":3:", word)
                self.assertNotIn("hunter2", said)

    def test_a_file_that_names_only_redis_gets_the_step_to_take(self):
        self.refuses('etcd = "127.0.0.1:1"\nredis = "127.0.0.1:1"', "sakia cluster migrate")

    def test_cluster_up_takes_only_tuning(self):
        up = ("cluster", "up")
        self.refuses(STORES, ":2:", "is set by `sakia cluster up`", command=up)
        self.refuses('ride_sise = "0"', 'mean "ride_size"', command=up)

    def test_wrong_commands(self):
        self.assert_fails(sakia("cluster"), 2, "a command is missing", "certs")
        self.assert_fails(sakia("cluster", "cert"), 2, 'did you mean "certs"')
        self.assert_fails(sakia("cluster", "up", "--node", 2), 2, 'did you mean "--nodes"')
        self.assert_fails(sakia("cluster", "up", "--nodes", 0), 2, "--nodes", "1 to 64")
        self.assert_fails(sakia("cluster", "up", 3), 2, "unexpected argument")


class CertificatesTest(TestCase):
    def test_nodes_are_added_under_one_authority(self):
        folder = self.folder / "new certs"
        for names in (("a", "b"), ("etcd=10.0.0.9,etcd.test",)):
            done = sakia("cluster", "certs", folder, *names)
            self.assertEqual((done.returncode, done.stdout.count(b"\n")), (0, len(names)))
        for name, *checks in (
            ("a",),
            ("b",),
            ("etcd", "-verify_ip", "10.0.0.9", "-verify_hostname", "etcd.test"),
        ):
            verify = ["openssl", "verify", "-CAfile", "ca.pem", *checks, f"{name}.pem"]
            subprocess.run(verify, cwd=folder, check=True, capture_output=True)
            self.assertEqual(stat.S_IMODE((folder / f"{name}.key").stat().st_mode), 0o600)

    def test_a_refusal_changes_no_file(self):
        self.assertEqual(sakia("cluster", "certs", self.folder, "a").returncode, 0)
        before = {file: file.read_bytes() for file in self.folder.iterdir()}
        for names, word in (
            (("b", "a"), "exists"),
            (("b", "../c"), "cannot name a node"),
            (("b=",), "not a host name"),
            ((), "each node"),
        ):
            self.assert_fails(sakia("cluster", "certs", self.folder, *names), 2, word)
        self.assertEqual({file: file.read_bytes() for file in self.folder.iterdir()}, before)
