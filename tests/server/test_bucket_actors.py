"""A bucket actor's state on a server: through restarts, and between versions of its app."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import ROOT, TestCase, sakia, wait_until

APP = ROOT / "examples/tally"
PLUGIN = ("--plugin", APP / "plugin.cpp")
FILES = {name: (APP / name).read_text() for name in ("sakia.toml", "tally.py")}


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
