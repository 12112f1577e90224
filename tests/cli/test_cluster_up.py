"""`sakia cluster up`."""

import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from cluster_support import SETTLING, descendants_of
from edge_support import EDGE, allow, origin, route_app, visit
from postgres_programs import postgres_programs
from server_support import Server, sandbox_table
from support import APPS, PATIENCE, ROOT, SAKIA, TestCase, environment, sakia, wait_until

sys.path.insert(0, str(ROOT / "sdk/python"))
from sakia import Client


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class UpTest(TestCase):
    def setUp(self):
        super().setUp()
        self.data = self.folder / "my data"
        self.first = Server()  # Never started: it only makes calls.
        self.addCleanup(self.first.__exit__)
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.first.port = holder.getsockname()[1]
        self.place = ("--listen", f"127.0.0.1:{self.first.port}", "--data-dir", self.data)

    def log(self):
        return (self.folder / "log").read_text()

    def up(self, *options, token=""):
        """Returns as soon as the first node is healthy."""
        with (self.folder / "log").open("wb") as log:
            env = {"SAKIA_TOKEN": token, "SAKIA_LOG": "info"}
            process = self.start("cluster", "up", *self.place, *options, env=env, stderr=log)

        def is_healthy():
            self.assertIsNone(process.poll(), self.log())
            try:
                return self.first.request("GET", "/healthz", token=None).status == 200
            except ConnectionError:
                return False

        wait_until(is_healthy, "the first node is healthy")
        self.first.token = token or (self.data / "token").read_text().strip()
        return process

    def client(self, *arguments):
        place = ("--server", self.first.url, "--data-dir", self.data)
        return sakia(*arguments, *place, env={"SAKIA_TOKEN": ""})

    def nodes(self):
        return {node["name"]: node for node in self.first.get("/v1/status")["nodes"]}

    def pid_of(self, process, name):
        family = descendants_of(process.pid)
        return next(pid for pid in family if Path(f"/proc/{pid}/comm").read_text() == name + "\n")

    def psql(self, query, changes=""):
        """With the connection string of a node."""
        node = tomllib.loads((self.data / "cluster/node-1.toml").read_text())
        words = ["-XAtw", "-d", f"{node['cluster']['postgres']} {changes}", "-c", query]
        return subprocess.run(
            [postgres_programs() / "psql", *words], capture_output=True, env={}, timeout=PATIENCE
        )

    def assert_all_end(self, process, how, status):
        family = descendants_of(process.pid)
        pid_file = self.data / "cluster/postgres/data/postmaster.pid"
        segment = pid_file.read_text().splitlines()[6].split()[1]
        self.assertGreaterEqual(len(family), 3)
        process.send_signal(how)
        self.assertEqual(process.wait(PATIENCE), status, self.log())
        wait_until(lambda: not any(map(is_alive, family)), "all its processes have ended", SETTLING)
        segments = Path("/proc/sysvipc/shm").read_text().splitlines()
        self.assertNotIn(segment, [line.split()[1] for line in segments])

    def test_it_outlives_nodes_and_stores(self):
        process = self.up("--nodes", 3)
        nodes = self.nodes()
        selves = {name: node["self"] for name, node in nodes.items()}
        self.assertEqual(selves, {"node-1": True, "node-2": False, "node-3": False})
        pids = {node["pid"] for node in nodes.values()}
        self.assertEqual(len(pids & set(descendants_of(process.pid))), 3)
        self.assertEqual(self.client("deploy", APPS / "workshop").returncode, 0)

        os.kill(nodes["node-2"]["pid"], signal.SIGKILL)
        wait_until(lambda: "node-2" not in self.nodes(), "node-2 has left", SETTLING)
        self.assert_prints(self.client("call", "workshop", "--text", "one"), b"one")
        advice = re.search(r"node-2 has ended .* run: sakia serve --config (.*)", self.log())
        self.start("serve", "--config", advice[1], env={"SAKIA_TOKEN": ""})
        wait_until(lambda: "node-2" in self.nodes(), "node-2 is back", SETTLING)

        for name, program in (("etcd", "etcd"), ("PostgreSQL", "postgres")):
            os.kill(self.pid_of(process, program), signal.SIGKILL)
            wait_until(lambda name=name: f"{name} has ended" in self.log(), "it has noticed")
        wait_until(lambda: self.psql("SELECT 1").returncode == 0, "PostgreSQL is back")
        done = self.client("call", "workshop", "--text", "two", "--idempotency-key", "k")
        self.assert_prints(done, b"two")
        self.assert_all_end(process, signal.SIGINT, 0)

    def test_clients_find_every_node_by_themselves(self):
        self.data = self.folder / "sakia"
        self.place = (*self.place[:-1], self.data)
        self.up("--nodes", 2, "--shards", 3)
        self.assertEqual(
            tomllib.loads((self.data / "cluster/node-2.toml").read_text())["shards"], 3
        )
        wait_until(lambda: "is ready at" in self.log(), "it says that it is ready")
        first, second = re.search(r"is ready at (\S+)", self.log())[1].split(",")
        self.assertEqual(first, self.first.url)
        env = {"SAKIA_TOKEN": "", "SAKIA_SERVER": "", "XDG_DATA_HOME": self.folder}
        with mock.patch.dict(os.environ, environment(env)):
            client = self.enterContext(Client())
        self.assertEqual(client.apps(), [])
        self.assertIn(first.encode(), sakia("status", env=env).stdout)

        os.kill(self.nodes()["node-1"]["pid"], signal.SIGKILL)
        wait_until(lambda: "node-1 has ended" in self.log(), "it has noticed")
        self.assertEqual(client.apps(), [])
        self.assertIn(second.encode(), sakia("status", env=env).stdout)

    def test_state_survives_a_stop_and_a_kill_and_no_process_does(self):
        process = self.up("--nodes", 2)
        self.first.deploy("workshop", APPS / "workshop")
        order = self.first.submit("workshop", b"piano", entry="order")
        self.assert_all_end(process, signal.SIGTERM, 0)
        stopped = (self.data / "cluster/postgres/log").read_text()
        self.assertIn("received fast shutdown request", stopped)

        process = self.up("--nodes", 3)
        ended = self.first.submit("workshop", b"kept")
        self.first.result(ended).expect(200)
        self.assert_all_end(process, signal.SIGKILL, -signal.SIGKILL)

        version = self.data / "cluster/postgres/data/PG_VERSION"
        made_by = version.read_text()
        version.write_text("99\n")
        refused = sakia("cluster", "up", *self.place)
        self.assert_fails(refused, 1, "PostgreSQL 99 made", "pg_upgrade")
        version.write_text(made_by)

        self.up("--nodes", 1)
        self.assert_prints(self.client("result", ended), b"kept")
        approval = ("--request", order, "--key", "approval", "--text", "yes")
        self.assertEqual(self.client("put", "parts", *approval).returncode, 0)
        self.assert_prints(self.client("result", order), b"piano yes")

    def test_a_stop_lets_running_calls_end(self):
        config = self.write("all.toml", sandbox_table(self.folder))
        process = self.up("--nodes", 3, "--config", config)
        names = [f"app-{number}" for number in range(4)]
        for name in names:
            self.first.deploy(name, APPS / "workshop")
        self.assertGreater(len({app["node"] for app in self.first.get("/v1/apps")["apps"]}), 1)
        gate = self.folder / "gate"
        pool = self.enterContext(ThreadPoolExecutor(len(names)))
        self.addCleanup(gate.touch)
        calls = [pool.submit(self.first.call, name, bytes(gate), entry="block") for name in names]
        wait_until(lambda: self.first.get("/v1/status")["invocations"]["running"] == 4, "all run")
        process.terminate()
        wait_until(lambda: self.log().count("draining") >= 3, "all nodes drain")
        time.sleep(1)  # A node that has nothing to do would be gone by now.
        gate.touch()
        self.assertEqual([call.result().expect(200).body for call in calls], [b"released"] * 4)
        self.assertEqual(process.wait(PATIENCE), 0)

    def test_apps_see_a_shown_folder_but_not_the_data_folder_in_it(self):
        self.folder.chmod(0o755)
        shown, private = self.write("shown", "text"), self.write("private", "secret")
        config = self.write("all.toml", 'sandbox = { read_only = ".", hidden = "private" }')
        self.up("--nodes", 1, "--config", config)
        self.first.deploy("inmate", APPS / "inmate")
        for code, result in {
            f"open('{shown}').read()": b"'text'",
            f"os.path.isfile('{private}')": b"False",
            f"os.path.exists('{self.data}/cluster/postgres/pgpass')": b"False",
            f"os.listdir('{self.data}')": b"['cluster']",
            f"os.listdir('{self.data}/cluster')": b"['node-1']",
        }.items():
            self.assertEqual(self.first.call("inmate", f"result = {code}").body, result, code)

    def test_settings_reach_every_node(self):
        config = self.write(
            "all.toml",
            """
            store_size = "1GiB"
            log_format = "json"
            limits.body_size = "8KiB"
            cluster.forward_after = "7ms"
            """,
        )
        self.up("--nodes", 2, "--config", config, "--store-size", "32MiB", token="from the shell")
        self.assertEqual([node["store"]["size"] for node in self.nodes().values()], [32 << 20] * 2)
        self.assertEqual(self.first.upload("big", {"sakia.toml": bytes(9000)}).status, 413)
        for name in ("node-1", "node-2"):
            written = tomllib.loads((self.data / f"cluster/{name}.toml").read_text())
            self.assertEqual(written["cluster"]["forward_after"], "7ms")
        wait_until(lambda: "is ready at" in self.log(), "it says that it is ready")
        lines = map(json.loads, self.log().splitlines())
        self.assertEqual({line.get("node") for line in lines}, {None, "node-1", "node-2"})

    def test_every_node_may_use_an_allowed_origin(self):
        behind = self.enterContext(origin())
        self.up(*EDGE, *allow(behind))
        wait_until(lambda: len(self.nodes()) == 3, "all have joined", SETTLING)
        self.first.log = self.log
        for name in "abcdef":  # They have different coordinators.
            top = f'origin = "{behind.url}"\nhosts = ["{name}"]'
            self.first.deploy(
                name, route_app(name, "a.js", "export function serve() {}", "/", top=top)
            )
            visit(self.first, "/", headers={"Host": name}).expect(200)

    def test_its_stores_ask_for_a_certificate_and_the_password(self):
        process = self.up("--nodes", 1)
        folder = self.data / "cluster"
        self.assertEqual(folder.stat().st_mode & 0o077, 0)
        password = (folder / "password").read_text().strip()
        for pid in descendants_of(process.pid):
            self.assertNotIn(password, Path(f"/proc/{pid}/cmdline").read_text())

        def read_etcd(certified):
            etcd = tomllib.loads((folder / "node-1.toml").read_text())["cluster"]["etcd"]
            host, port = etcd["address"].split(":")
            context = ssl.create_default_context(cafile=folder / "certs/ca.pem")
            if certified:
                context.load_cert_chain(folder / "certs/node-1.pem", folder / "certs/node-1.key")
            plain = socket.create_connection((host, port), PATIENCE)
            with plain, context.wrap_socket(plain, server_hostname=host) as secure:
                secure.sendall(b"POST /v3/kv/range HTTP/1.0\r\nContent-Length: 14\r\n\r\n")
                secure.sendall(b'{"key":"YQ=="}')
                return secure.recv(4096)

        self.assertIn(b"403 Forbidden", read_etcd(True))
        self.assertRaises(OSError, read_etcd, False)

        settings = "SELECT current_setting('fsync'), current_setting('unix_socket_directories')"
        self.assert_prints(self.psql(settings), b"on|\n")
        self.assertGreater(int(self.psql("SHOW max_connections").stdout), 64 * 9)
        for changes, refusal in {
            "passfile=none": "no password supplied",
            "sslcert=none": "requires a valid client certificate",
            "sslmode=disable": "no encryption",
        }.items():
            self.assert_fails(self.psql("SELECT 1", changes), 2, refusal)

    def test_what_keeps_it_from_starting(self):
        up = ("cluster", "up", "--data-dir", self.data)
        free = ("--listen", "127.0.0.1:0")
        self.assert_fails(sakia(*up, *free, "--plugin", "none.so"), 2, "none.so", "did not start")
        self.up("--nodes", 1)
        self.assert_fails(sakia(*up, *free), 1, "another server uses the data folder")
        self.assert_fails(sakia(*up, *self.place[:2]), 1, "cannot listen on")

    def test_it_says_what_to_install(self):
        program = self.folder / "lib/sakia/sakia-cluster"  # Where no tools are unpacked.
        program.parent.mkdir(parents=True)
        shutil.copy(SAKIA.parents[1] / "lib/sakia/sakia-cluster", program)
        done = subprocess.run(
            [program, "up", *self.place], env={"PATH": self.folder}, capture_output=True
        )
        self.assert_fails(done, 1, "cannot find etcd", "apt-get install etcd-server postgresql")
        self.assertFalse(self.data.exists())
