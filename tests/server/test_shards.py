"""A server with several shards."""

import http.client
import signal
from concurrent.futures import ThreadPoolExecutor

from edge_support import edge_port, edge_server, metric, route_app, visit
from partitions_case import PartitionsCase, apart, doors_to, origin_of
from support import PATIENCE, TestCase, sakia, wait_until

MOST = 40
COUNTER = """
import sakia
@sakia.function
def serve(ctx):
    counts = ctx.collection("counts")
    before = counts.get("n")
    counts.put("n", after := str(1 + (int(before.text()) if before else 0)))
    ctx.reply(after)
"""
THREAD = """
import threading
threading.Thread(target=time.sleep, args=(3600,), daemon=True).start()
"""
STATEFUL = 'collections.counts.consistency = "strong"\nfunctions.serve.writes = ["counts"]'


class Shards(PartitionsCase, TestCase):
    partitions = 4

    def setUp(self):
        super().setUp()
        self.shared = self.folder
        config = f"limits.app_requests = {MOST}\n"
        self.server = self.enterContext(
            edge_server("--shards", 4, config=config, shared=self.shared)
        )
        self.server.deploy("apart", apart())

    def doors(self):
        return doors_to(self, self.server, 12)

    def test_a_deploy_warms_every_shard(self):
        def executors():
            return self.server.get("/v1/apps/apart")["executors"]

        self.answers()
        wait_until(lambda: executors() == 4, "each shard has one executor")
        self.server.deploy("apart", apart("two"))
        self.assertEqual(executors(), 8)

    def test_a_retry_keeps_the_events_of_any_shard(self):
        for request in self.submit_everywhere(entry="ask"):
            path = f"/v1/requests/{request}"
            wait_until(lambda path=path: self.server.get(path)["attempts"], "it has asked")
            self.server.request("DELETE", path).expect(200)
            self.server.request("POST", f"{path}/retry").expect(202)
            self.verdict(request)
            self.assertIn(b"asked", self.server.request("GET", f"{path}/events").body)

    def test_the_apps_limit_counts_all_shards(self):
        statuses = [
            one.status for _ in range(4) for one in self.answers(entry="ask", **{"async": "true"})
        ]
        self.assertEqual(statuses, [202] * MOST + [429] * 8)
        self.assertEqual(metric(self.server, "http_responses_total", code=429), 8)
        self.assertEqual(self.server.get("/v1/status")["requests"]["active"], MOST)

    def test_requests_and_keys_outlast_a_crash_and_a_change_of_shards(self):
        def submit_all():
            return [
                door.submit("apart", b"x", {"Idempotency-Key": str(key)}, entry="ask")
                for key, door in enumerate(self.doors())
            ]

        requests = submit_all()
        self.assertEqual(len({origin_of(request) for request in requests}), 4)
        for shards in (1, 3):
            self.server.kill()
            self.server.options = (*self.server.options[:3], shards, *self.server.options[4:])
            self.server.start()
            self.assertEqual(submit_all(), requests)
        for request in requests:
            self.verdict(request)
            self.assertEqual(self.server.result(request).body, b"one:yes")

    def test_a_stop_waits_for_the_calls_of_every_shard(self):
        closed, doors = self.gate("closed"), self.doors()[:4]
        with ThreadPoolExecutor(4) as pool:
            calls = [
                pool.submit(door.call, "apart", b"%d" % n, entry="gated", **self.in_shared)
                for n, door in enumerate(doors)
            ]
            wait_until(lambda: len(self.runs()) == 4, "all run")
            self.server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: "draining" in self.server.log(), "it drains")
            closed.unlink()
            answers = [call.result().expect(200) for call in calls]
        self.assertGreater(len({origin_of(one.headers["Sakia-Request-Id"]) for one in answers}), 1)
        self.assertEqual(self.server.process.wait(PATIENCE), 0)
        self.assert_each_ran_once(range(4))

    def test_each_visitor_reaches_the_app_that_claims_the_path(self):
        self.server.deploy("counter", route_app("counter", "a.py", COUNTER, "/n", top=STATEFUL))
        visitors = []
        for _ in range(12):
            port = edge_port(self.server)
            visitors.append(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE))
            visitors[-1].connect()
            self.addCleanup(visitors[-1].close)

        def pages(path):
            return [visit(self.server, path, connection=one).body for one in visitors]

        def shards_of_last_pages():
            listed = self.server.get("/v1/requests", app="apart", limit=12)["requests"]
            return len({origin_of(one["id"]) for one in listed})

        self.assertEqual((pages("/apart"), shards_of_last_pages()), ([b"one"] * 12, 4))
        self.assertEqual(pages("/n"), [b"%d" % n for n in range(1, 13)])
        # All those connections are now on the first shard, and spread again.
        self.assertEqual((pages("/apart"), shards_of_last_pages()), ([b"one"] * 12, 4))

    def test_an_app_whose_executors_are_costly_stays_on_one_shard(self):
        threaded, small = apart("two"), apart("three")
        threaded["apart.py"] += THREAD
        small["sakia.toml"] += b'[limits]\nmemory = "256MiB"\n'
        for files in (threaded, small):
            self.server.deploy("apart", files)
            requests = [one.expect(200).headers["Sakia-Request-Id"] for one in self.answers()]
            self.assertEqual(len({origin_of(request) for request in requests}), 1)

    def test_javascript_runs_on_every_shard(self):
        code = "export const serve = (ctx) => ctx.reply('js');"
        manifest = 'name = "js"\nsource = "a.js"\nentry = "serve"\nfunctions.serve = {}'
        self.server.deploy("js", {"sakia.toml": manifest, "a.js": code})
        answers = self.answers("js")
        self.assertEqual({one.body for one in answers}, {b"js"})
        self.assertEqual(len({origin_of(one.headers["Sakia-Request-Id"]) for one in answers}), 4)

    def test_the_number_is_checked(self):
        self.assert_fails(sakia("serve", "--shards", 0), 2, "--shards")
