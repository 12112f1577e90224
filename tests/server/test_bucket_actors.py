"""A bucket actor's state on a server: through restarts, and between versions of its app."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from cluster_case import busy_cluster
from server_support import Server
from support import APPS, ROOT, TestCase, sakia, wait_until

APP = ROOT / "examples/tally"
PLUGIN = ("--plugin", APP / "plugin.cpp")
FILES = {name: (APP / name).read_text() for name in ("sakia.toml", "tally.py")}
FAMILY = {
    "sakia.toml": """
        name = "tally"
        source = "app.py"
        entry = "parent"
        functions = { parent.sends = ["halves", "results"], child.sends = ["halves"], show = {} }
        triggers = [
          { bucket = "halves", kind = "custom", type = "pairs", run = "show" },
          { bucket = "results", kind = "immediate", run = "show" },
        ]
        """,
    "app.py": """
        import time, sakia
        from pathlib import Path
        @sakia.function
        def parent(ctx):
            ctx.send("halves", "p")
            ctx.call("child", ctx.input(), reply_to="results")
        @sakia.function
        def child(ctx):
            while not Path(ctx.input().text()).exists():
                time.sleep(0.01)
            ctx.send("halves", "c")
            ctx.reply("done")
        @sakia.function
        def show(ctx):
            ctx.reply(ctx.input())
        """,
}


class Tally(TestCase):
    def sums(self, server):
        listed = server.get("/v1/requests", app="tally", limit=1000)["requests"]
        firings = [each["id"] for each in reversed(listed) if each["kind"] == "firing"]
        return [int(server.result(each).expect(200).body) for each in firings]

    def drain(self, server):
        server.request("POST", "/v1/apps/tally/drain?timeout=60s").expect(204)
        return self.sums(server)

    def test_the_command_drains_it_and_shows_a_rejection(self):
        self.assert_prints(sakia("run", APP, *PLUGIN, "--text", 3, "--text", 4), b"7\n")
        self.assert_fails(sakia("run", APP, *PLUGIN, "--text", "x"), 1, "no whole number")

    def test_each_number_counts_once_through_kills(self):
        server = self.enterContext(Server(*PLUGIN))
        server.deploy("tally", FILES)
        requests = []
        for start in range(0, 120, 30):
            with ThreadPoolExecutor(8) as pool:
                numbers = (b"%d" % number for number in range(start, start + 30))
                requests += pool.map(lambda number: server.submit("tally", number), numbers)
            server.kill()
            server.start()
        for request in requests:
            server.result(request).expect(200)
        self.assertIn(b"no whole number", server.call("tally", b"x").expect(500).body)
        self.assertEqual(self.drain(server), [sum(range(120))])
        server.kill()
        server.start()
        self.assertEqual(self.drain(server), [sum(range(120))])

    def test_a_restored_actor_starts_with_no_new_object(self):
        server = self.enterContext(Server(*PLUGIN))
        server.deploy("tally", FILES | {"sakia.toml": FILES["sakia.toml"].replace("1h", "2s")})
        server.call("tally", b"5").expect(200)
        server.kill()
        server.start()
        wait_until(lambda: self.sums(server) == [5], "its timer has rung")

    def test_versions_take_turns_with_the_state(self):
        server = self.enterContext(Server(*PLUGIN))
        server.deploy("tally", FILES)
        stopping = threading.Event()
        versions = []

        def keep_calling():
            while not stopping.is_set():
                versions.append(server.call("tally", b"1").expect(200).body)

        def deploy(number, *options):
            code = FILES["tally.py"].replace("number)\n", f"number)\n    ctx.reply('{number}')\n")
            self.write("tally.py", code)
            self.write("sakia.toml", FILES["sakia.toml"])
            done = sakia("deploy", self.folder, *options, env=server.client_env)
            self.assertEqual(done.returncode, 0, done.stderr)
            wait_until(lambda: versions.count(b"%d" % number) >= 20, "it takes calls")

        with ThreadPoolExecutor() as pool:
            self.addCleanup(stopping.set)
            callers = [pool.submit(keep_calling) for _ in range(4)]
            try:
                deploy(1)
                deploy(2, "--percent", 50)
                deploy(3)
            finally:
                stopping.set()
            for caller in callers:
                caller.result()
        self.assertIn((b"2", b"1"), set(itertools.pairwise(versions)))
        self.assertEqual(sum(self.drain(server)), len(versions))


class Pairs(TestCase):
    def deploy(self, number):
        """Gives its version. Each replies to a pair with its own number."""
        manifest = FILES["sakia.toml"].replace('type = "tally"\nperiod = "1h"', 'type = "pairs"')
        code = FILES["tally.py"].replace('\\n")', f' v{number}")')
        code = code.replace("number)\n", "number)\n        ctx.reply(number)\n")
        return self.server.deploy("tally", {"sakia.toml": manifest, "tally.py": code})["version"]

    def listed(self, **query):
        return self.server.get("/v1/requests", app="tally", **query)["requests"]

    def await_held(self, version):
        def is_held():
            running = [self.server.get(f"/v1/requests/{one['id']}") for one in self.listed()]
            return [one["version"] for one in running if one.get("waits")] == [version]

        wait_until(is_held, f"the actor of {version} holds an object")

    def pairs(self):
        firings = [one["id"] for one in reversed(self.listed()) if one["kind"] == "firing"]
        return [self.server.result(one).expect(200).body.split() for one in firings]

    def test_what_the_actor_holds_goes_to_the_next_version_with_its_state(self):
        server = self.server = self.enterContext(Server("--plugin", APPS / "pairs_plugin.cpp"))
        large = b"c" * 100_000
        with ThreadPoolExecutor() as pool:
            self.addCleanup(server.kill)
            first = self.deploy(1)
            waiting = pool.submit(server.call, "tally", b"a")
            self.await_held(first)
            second = self.deploy(2)
            self.assertEqual(server.call("tally", b"b").expect(200).body, b"b")
            self.assertEqual(waiting.result().expect(200).body, b"a")

        durable = server.submit("tally", large)
        self.await_held(second)
        self.await_held(self.deploy(3))
        self.await_held(self.deploy(4))
        server.kill()
        server.start()
        server.call("tally", b"d").expect(200)
        self.assertEqual(server.result(durable).expect(200).body, large)
        found = [(count, {one, other}, by) for count, one, other, by in self.pairs()]
        self.assertEqual(found, [(b"1", {b"a", b"b"}, b"v2"), (b"2", {large, b"d"}, b"v4")])

    def test_a_parent_moves_to_the_version_whose_child_brings_the_partner(self):
        server = self.server = self.enterContext(
            Server("--plugin", APPS / "pairs_plugin.cpp", shared=self.folder)
        )
        first = server.deploy("tally", FAMILY)["version"]
        parent = server.submit("tally", bytes(self.folder / "go"))
        wait_until(lambda: len(self.listed()) == 2, "the child has started")
        second = server.deploy("tally", FAMILY | {"more.txt": ""})["version"]
        self.assertNotEqual(first, second)
        wait_until(
            lambda: server.get(f"/v1/requests/{parent}")["version"] == second, "it has moved"
        )
        (self.folder / "go").touch()
        self.assertEqual(server.result(parent).expect(200).body, b"done")
        self.assertEqual(
            [(one[0], sorted(one[1:])) for one in self.pairs()], [(b"1", [b"c", b"p"])]
        )
        self.assertEqual(len(self.listed()), 3)

    def test_a_request_moves_in_a_cluster_and_can_be_cancelled_there(self):
        cluster = self.enterContext(busy_cluster(2, "--plugin", APPS / "pairs_plugin.cpp"))
        server = self.server = cluster.nodes[0]
        first = self.deploy(1)
        cancelled = server.submit("tally", b"x")
        self.await_held(first)
        self.await_held(second := self.deploy(2))
        server.request("DELETE", f"/v1/requests/{cancelled}")
        self.assertEqual(server.get(f"/v1/requests/{cancelled}")["state"], "cancelled")
        large = b"c" * 100_000
        waiting = server.submit("tally", large)
        self.await_held(second)
        self.await_held(self.deploy(3))
        server.call("tally", b"d").expect(200)
        self.assertEqual(server.result(waiting).expect(200).body, large)
        self.assertEqual(self.pairs(), [[b"1", large, b"d", b"v3"]])
