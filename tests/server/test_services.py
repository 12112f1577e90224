"""How a server scales an app's processes, and calls that outlast slow or busy ones."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster_support import descendants_of
from edge_support import metric
from server_support import Server
from support import TestCase, wait_until

CODE = """
import json, os, time
import sakia

SNAPSHOT = time.monotonic_ns()

@sakia.function
def f(ctx):
    began = time.time()
    if ctx.attempt() == 1:
        time.sleep(float(ctx.input().text() or 0))
    facts = {"executor": os.getpid(), "attempt": ctx.attempt(), "span": [began, time.time()]}
    ctx.reply(json.dumps(facts | {"snapshot": SNAPSHOT}))
"""


def app(name, top="", function="", file="a.py", code=CODE):
    manifest = (
        f'name = "{name}"\nsource = "{file}"\nentry = "f"\n{top}\n[functions.f]\n{function}\n'
    )
    return {"sakia.toml": manifest, file: code}


class Services(TestCase):
    def serve(self, config=""):
        # These tests count executors, and each further shard may keep one.
        self.server = self.enterContext(Server("--shards", 1, config=config))

    def call(self, name, seconds=0):
        return self.server.call(name, str(seconds)).expect(200).json()

    def count(self, name):
        try:
            pids = descendants_of(self.server.process.pid)
            return [Path(f"/proc/{pid}/comm").read_text().strip() for pid in pids].count(name)
        except OSError:
            return self.count(name)

    def await_count(self, name, count):
        wait_until(lambda: self.count(name) == count, f"there are {count} of {name}", 30)

    def test_it_scales_out_to_its_maximum_and_back_to_zero(self):
        self.serve()
        self.server.deploy("a", app("a", 'max_executors = 6\nidle = "200ms"'))
        self.assertEqual(self.count("sakia-executor"), 0)
        with ThreadPoolExecutor(12) as pool:
            answers = list(pool.map(self.call, ["a"] * 12, [0.5] * 12))
        spans = [answer["span"] for answer in answers]
        self.assertEqual(max(sum(a <= begun < b for a, b in spans) for begun, _ in spans), 6)
        self.await_count("sakia-executor", 0)
        self.assertEqual({one["snapshot"] for one in answers}, {self.call("a")["snapshot"]})
        self.assertEqual(metric(self.server, "lost_executors_total"), 0)
        counts = {"boot_duration": 1, "time_to_ready": 7, "time_to_user_code": 13}
        for name, count in counts.items():
            self.assertEqual(metric(self.server, f"{name}_seconds_count", app="a"), count, name)

    def test_warm_executors_are_ready_at_once_and_stay(self):
        self.serve('sleep_after = "10ms"')
        self.server.deploy("a", app("a", 'warm = 3\nidle = "10ms"'))
        self.assertEqual(self.count("sakia-executor"), 3)
        time.sleep(0.3)
        self.assertEqual(self.count("sakia-executor"), 3)
        self.assertEqual(metric(self.server, "attempts_total"), 0)

        self.server.deploy("a", app("a", "warm = 1"))
        self.assertEqual(self.server.get("/v1/apps/a")["executors"] >= 3, True)
        self.await_count("sakia-zygote", 1)  # The previous version keeps none.
        self.assertEqual(self.count("sakia-executor"), 3)

    def test_a_snapshot_goes_after_a_while_and_comes_back_for_a_call(self):
        self.serve('sleep_after = "100ms"')
        self.server.deploy("a", app("a", 'idle = "10ms"'))
        code = "export function f(ctx) { ctx.reply('{}'); }"
        self.server.deploy("b", app("b", 'idle = "10ms"', file="a.js", code=code))
        snapshots = set()
        for _ in range(2):
            wait_until(
                lambda: not descendants_of(self.server.process.pid), "no process is left", 30
            )
            snapshots.add(self.call("a")["snapshot"])
            self.assertEqual(self.call("b"), {})
        self.assertEqual(len(snapshots), 2)

    def test_only_the_last_used_keep_their_snapshots(self):
        self.serve("snapshots = 2")
        for name in "abcd":
            self.server.deploy(name, app(name))
        self.await_count("sakia-zygote", 2)
        for name in "dcba":
            self.call(name)
        boots = [metric(self.server, "boot_duration_seconds_count", app=name) for name in "abcd"]
        self.assertEqual(boots, [2, 2, 1, 1])

    def test_an_executor_retires(self):
        self.serve()
        self.server.deploy("a", app("a", "retire_after = 5"))
        executors = [self.call("a", 0.01)["executor"] for _ in range(40)]
        self.assertGreaterEqual(len(set(executors)), 3)
        self.assertGreaterEqual(executors.count(executors[0]), 5)
        self.await_count("sakia-executor", 1)

    def test_any_difference_makes_another_service(self):
        self.serve()
        tops = ["", 'env.A = "1"', 'limits.memory = "1GB"', "limits.connections = 5", ""]
        deployed = [(self.server.deploy("a", app("a", top)), self.call("a")) for top in tops]
        services = [one["service"] for one, _ in deployed]
        self.assertEqual((len(set(services)), services[0]), (4, services[-1]))
        self.assertEqual(len({answer["snapshot"] for _, answer in deployed}), 5)

    def test_an_automatic_timeout_overtakes_an_attempt_that_is_stuck(self):
        self.serve()
        self.server.deploy("a", app("a", function='timeout = "auto"'))
        for _ in range(5):
            self.call("a")
        self.assertGreater(self.call("a", 600)["attempt"], 1)

        self.server.deploy("a", app("a", function='timeout = "auto"\nside_effects = true'))
        self.assertEqual([self.call("a", seconds)["attempt"] for seconds in (0, 0, 0.2)], [1] * 3)

    def test_clients_in_functions_wait_out_an_overload(self):
        self.serve('[limits]\napp_requests = 1\n[sandbox]\nnetwork = ["*"]\nloopback = ["*"]')
        self.server.deploy("a", app("a"))
        top = "network = true\n" + "".join(
            f'env.{k} = "{v}"\n' for k, v in self.server.client_env.items()
        )
        python = """
            import sakia
            @sakia.function
            def f(ctx):
                ctx.reply(sakia.Client().app("a").call(b"0").text())
            """
        cpp = """
            #include <sakia/client.hpp>
            #include <sakia/function.hpp>
            SAKIA_FUNCTION(f, ctx) { ctx.reply(sakia::Client{}.app("a").call({"0"}).get().text()); }
            """
        self.server.deploy("python", app("python", top, "attempts = 1", code=python))
        top += '\nlibraries = ["sakia-client"]\nflags = ["-O0"]'
        self.server.deploy("cpp", app("cpp", top, "attempts = 1", "a.cpp", cpp))
        for caller in ("python", "cpp"):
            before = metric(self.server, "overloads_total", app="a")
            first = self.server.submit("a", "0.9")
            began = self.call(caller)["span"][0]
            self.assertGreater(began, json.loads(self.server.result(first).body)["span"][1])
            # It has waited for the second of Retry-After, and has not asked in between.
            self.assertEqual(metric(self.server, "overloads_total", app="a"), before + 1)
        self.assertEqual(self.server.get("/v1/apps/a")["requests"]["succeeded"], 4)
