"""`sakia backup` of a cluster, and `sakia restore` into one."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import sample_apps
from edge_support import edge_server
from move_support import MoveTest, gate_to
from server_support import Server
from support import sakia, wait_until

COUNTER = """
    import os, sakia

    @sakia.function
    def count(ctx):
        totals = ctx.collection("totals")
        old = totals.get("calls")
        totals.put("calls", str(int(old.text() if old else 0) + 1))
        if ctx.input().text() == "first":
            ctx.call("count", "second", app="second")
        ctx.reply(os.environ.get("PIN", ""))
"""


def counter(name):
    """Each call of the app `first` is also counted by `second`, in a child request."""
    manifest = f"""
        name = "{name}"
        source = "app.py"
        entry = "count"
        secrets = ["PIN"]
        calls = ["second"]
        collections.totals.consistency = "strong"
        functions.count.writes = ["totals"]
    """
    return {"sakia.toml": manifest, "app.py": COUNTER}


def numbers_in(cluster):
    apps = cluster.etcd.entries("sakia/apps/").values()
    return {number for app in apps for number, _ in app["versions"]}


def totals_at(node):
    tables = (sample_apps.rows_of(node, name, "totals") for name in ("first", "second"))
    return [int(rows.get("calls", 0)) for rows in tables]


class ClusterBackup(MoveTest):
    def await_children(self, node):
        def is_idle():
            return not node.get("/v1/requests", state="running")["requests"]

        def has_caught_up():
            first, second = totals_at(node)
            return second >= first

        wait_until(lambda: is_idle() and has_caught_up() and is_idle(), "all children have ended")

    def back_up(self, server, name):
        file = self.folder / name
        self.assert_says(sakia("backup", file, env=server.client_env), "wrote")
        return file

    def test_it_is_one_moment_of_all_apps_while_calls_go_on(self):
        old = self.empty_cluster()
        for _ in range(100):  # So that the new etcd is at an earlier revision than this one.
            old.etcd.ask("kv/put", key="AA==")
        a, gateway = old.nodes
        gateway.settings["roles"] = ["gateway"]
        for node in old.nodes:
            node.start()
        for name in ("second", "first"):
            a.deploy(name, counter(name))
        pin = sakia("secret", "set", "first", "PIN", stdin=b"1234", env=a.client_env)
        self.assert_says(pin)
        stop, answered = threading.Event(), []

        def call(caller):
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                a.call("first", "first", sample_apps.key(f"{caller}-{number}")).expect(200)
                answered.append(number)

        file = self.folder / "backup"
        with ThreadPoolExecutor() as pool:
            load = [pool.submit(call, caller) for caller in range(4)]
            try:
                wait_until(lambda: len(answered) > 20 or load[0].done(), "it is busy")
                before = len(answered)
                done = sakia("backup", file, env=gateway.client_env)
            finally:
                stop.set()
        for work in load:
            work.result()
        self.assert_says(done, "its secrets are encrypted", "(key ")
        for node in old.nodes:
            node.kill()
        self.assert_fails(sakia("restore", file, *self.config_of(a)), 2, "is not empty")

        new = self.empty_cluster(secure=True)
        node = new.nodes[0]
        cut = self.write("cut", file.read_bytes()[:-1])
        self.assert_fails(sakia("restore", cut, *self.config_of(node)), 2, "damaged")
        done = sakia("restore", file, *self.config_of(node))
        self.assert_says(done, "restored and checked 2 apps", "secret_key_file (key ")
        restored = numbers_in(new)
        node.start()

        self.await_children(node)
        first, second = totals_at(node)
        self.assertEqual(first, second)
        self.assertGreaterEqual(first, before)
        self.assertEqual(node.call("first").expect(200).body, b"1234")

        node.deploy("third", counter("third"))
        wait_until(lambda: numbers_in(new) - restored, "the new version is listed")
        self.assertGreater(min(numbers_in(new) - restored), max(restored))

    def test_children_that_a_server_has_not_started_yet_start_in_the_cluster(self):
        with Server() as server:
            for name in ("second", "first"):
                server.deploy(name, counter(name))
            server.kill()
            code = server.data / "versions/1/files/app.py"
            whole = code.read_text()
            code.write_text("it does not load")
            server.start()
            parents = [server.submit("first", "first") for _ in range(2)]
            stored = {"calls": "2"}
            wait_until(lambda: sample_apps.rows_of(server, "first", "totals") == stored, "they ran")
            for parent in parents:  # Their calls stay, in records of their own.
                server.request("DELETE", f"/v1/requests/{parent}").expect(200)
            code.write_text(whole)
            file = self.back_up(server, "backup")
            self.assertEqual(server.get("/v1/requests", app="second")["requests"], [])

        node = self.empty_cluster().nodes[0]
        self.assert_says(sakia("restore", file, *self.config_of(node)))
        node.start()
        wait_until(lambda: totals_at(node) == [2, 2], "both children have run")

    def test_a_restore_that_another_has_overtaken_changes_nothing(self):
        with Server() as server:
            server.deploy("second", counter("second"))
            file = self.back_up(server, "backup")

        cluster = self.empty_cluster()
        a, b = cluster.nodes
        # It has found the cluster empty, and has unpacked the backup.
        with gate_to(cluster.etcd, b"kv/range", passes=1) as gate:
            slow = self.start("restore", file, *self.config_of(b, etcd=gate.address))
            wait_until(gate.reached.is_set, "it is at the gate")
            self.assert_says(sakia("restore", file, *self.config_of(a)), "1 app")
            gate.opened.set()
            self.assertIn(b"has changed nothing", slow.communicate()[1])
        a.start()
        self.assertEqual(a.get("/v1/apps/second")["name"], "second")

    def test_a_gateway_with_another_database_makes_no_backup(self):
        cluster = self.empty_cluster()
        a, gateway = cluster.nodes
        a.start()
        a.deploy("second", counter("second"))
        wait_until(lambda: numbers_in(cluster), "the app is listed")
        file = self.back_up(a, "backup")
        good = file.read_bytes()

        other = self.empty_cluster().nodes[0].settings["postgres"]
        gateway.settings |= {"roles": ["gateway"], "postgres": other}
        gateway.start()
        done = sakia("backup", file, env=gateway.client_env)
        self.assert_fails(done, 1, 'does not have the app "second"')
        self.assertEqual(file.read_bytes(), good)

    def test_a_servers_state_goes_into_a_cluster_and_on_from_there(self):
        with edge_server("--executors", 2) as server:
            ids = sample_apps.fill(server)
            of_server = self.back_up(server, "server")
        self.assertTrue(of_server.read_bytes().startswith(b"Sakia backup 1\n"))

        cluster = self.empty_cluster()
        a, b = cluster.nodes
        with gate_to(cluster.etcd, b"c2FraWEvYXBwcy9zaG9w") as gate:  # sakia/apps/shop
            self.kill_at(gate, "restore", of_server, *self.config_of(a, etcd=gate.address))
        self.assertEqual(set(cluster.etcd.entries("sakia/apps/")), {"meter", "paused"})
        self.assert_refuses_to_start(a, "sakia restore")
        self.assert_says(sakia("restore", of_server, *self.config_of(a)), "3 apps")
        self.assertFalse((a.data / "restore-draft").exists())

        # Its requests move on to other coordinators, and a gateway finds them there.
        a.start()
        cluster.owner_of("shop")
        b.start()
        gateway = cluster.add(roles="gateway")
        of_cluster = self.back_up(b, "cluster")
        self.assertEqual(a.drain(), 0)
        a.start()
        self.assertEqual(b.drain(), 0)
        sample_apps.check(self, gateway, ids)

        server = edge_server("--executors", 2)
        self.assert_says(sakia("restore", of_cluster, "--data-dir", server.data), "restored")
        with server:
            sample_apps.check(self, server, ids)

        local = ("restore", of_cluster, "--cluster", "--data-dir", self.folder / "data")
        self.assert_says(sakia(*local), "3 apps", "sakia cluster up")
        sample_apps.check(self, self.cluster_up(self.folder / "data"), ids)
