"""A server's requests: keys, retries, cancels, limits, expiry, restarts and a full disk."""

import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import TestCase, wait_until
from test_server_apps import record_count, release

APP = {
    "sakia.toml": """
        name = "app"
        source = "app.py"
        entry = "echo"

        [functions.echo]
        [functions.unique]
        [functions.hold]
        sends = ["go"]
        [functions.gated]
        [functions.picky]
        attempts = 2

        [buckets.batch]
        [buckets.go]
        external = true

        [[triggers]]
        bucket = "go"
        kind = "by_set"
        keys = ["", "last"]
        run = "echo"

        [[triggers]]
        bucket = "batch"
        kind = "by_batch_size"
        size = 2
        run = "picky"
    """,
    "app.py": """
        import os, time, uuid, sakia

        @sakia.function
        def echo(ctx):
            for part in ctx.inputs():
                ctx.reply(part)

        @sakia.function
        def unique(ctx):
            time.sleep(0.05)
            ctx.reply(uuid.uuid4().hex)

        @sakia.function
        def hold(ctx):
            ctx.send("go", ctx.input(), key="last")

        @sakia.function
        def gated(ctx):
            while not os.path.exists(os.environ["GATE"]):
                time.sleep(0.01)
            echo(ctx)

        @sakia.function
        def picky(ctx):
            if not os.path.exists(os.environ["GATE"]):
                raise RuntimeError(f"closed at attempt {ctx.attempt()}")
            echo(ctx)
    """,
}
ASYNC = {"async": "true"}


def key(text):
    return {"Idempotency-Key": text}


class Requests(TestCase):
    def serve(self, *options, config=""):
        self.gate = self.folder / "gate"
        server = Server("--executors", 2, *options, config=config, shared=self.folder)
        self.app = APP | {"sakia.toml": f'env.GATE = "{self.gate}"' + APP["sakia.toml"]}
        self.server = self.enterContext(server)
        server.deploy("app", self.app)
        return server

    def restart(self):
        self.server.kill()
        self.server.start()

    def describe(self, request, **query):
        return self.server.get(f"/v1/requests/{request}", **query)

    def retry(self, request):
        return self.server.request("POST", f"/v1/requests/{request}/retry")

    def listed(self, **query):
        return [request["id"] for request in self.server.get("/v1/requests", **query)["requests"]]

    def wait_for_running(self, count):
        wait_until(lambda: self.server.get("/v1/status")["invocations"]["running"] == count, "run")

    def assert_store_empties(self):
        def is_empty():
            store = self.server.get("/v1/status")["store"]
            return store["used_bytes"] == store["spilled_bytes"] == store["objects"] == 0

        wait_until(is_empty, "the store is empty", 10)

    def test_a_key_has_one_request(self):
        server = self.serve()
        server.deploy("other", self.app)

        def call(body=b"body", app="app", **query):
            return server.call(app, body, key("k"), **{"entry": "unique"} | query)

        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(lambda _: call().expect(200), range(16)))
        (first,) = {(answer.body, answer.headers["Sakia-Request-Id"]) for answer in answers}
        for _ in range(2):
            self.assertEqual(call().body, first[0])
            self.assertEqual(call(**ASYNC).expect(202).json()["id"], first[1])
            for other in ({"body": b"bodY"}, {"entry": "echo"}, {"param.p": ""}, {"key": "k"}):
                call(**other).expect(422)
            self.assertNotEqual(call(app="other").expect(200).body, first[0])
            self.restart()
        self.assertEqual(self.listed(app="app"), [first[1]])
        server.call("app", b"", key("k" * 1025)).expect(400)

    def test_a_put_with_a_key_counts_once(self):
        server = self.serve()
        request = server.submit("app", entry="hold")

        def put(body, name):
            path = f"/v1/requests/{request}/buckets/go?key=ignored"
            return server.request("POST", path, body, headers=key(name))

        put(b"1", "k").expect(204)
        self.restart()
        put(b"1", "k").expect(204)
        put(b"2", "k").expect(422)
        server.request("POST", f"/v1/requests/{request}/buckets/batch").expect(400)
        self.assertEqual(release(server, request), b"!")
        put(b"3", "new").expect(409)

    def test_failed_calls_and_firings_are_kept_for_a_retry(self):
        server = self.serve()
        large = os.urandom(3_000_000)
        plain = server.call("app", large, entry="picky").expect(500).json()["id"]
        late = server.call("app", b"late", entry="gated", timeout="50ms").expect(504).json()["id"]
        for body in (b"a", b"b"):
            server.request("POST", "/v1/apps/app/buckets/batch", body).expect(202)
        wait_until(lambda: len(self.listed(state="failed")) == 3, "the firing has failed")
        firing = self.listed(state="failed")[0]
        self.assert_store_empties()
        self.retry(plain).expect(202)
        server.result(plain).expect(500)
        self.restart()

        self.assertEqual(self.describe(firing)["entry"], "batch:picky")
        self.assertTrue(self.describe(late)["timed_out"])
        errors = [attempt["error"] for attempt in self.describe(plain)["attempts"]]
        self.assertEqual(len(errors), 4)
        self.assertIn("closed at attempt 2", errors[1])
        self.gate.touch()
        for request, result in ((plain, large), (late, b"late"), (firing, b"ab")):
            with ThreadPoolExecutor() as pool:
                statuses = sorted(answer.status for answer in pool.map(self.retry, [request] * 4))
            self.assertEqual(statuses, [202, 409, 409, 409])
            self.assertEqual(server.result(request).expect(200).body, result)
        self.assertEqual(self.describe(plain)["retries"], 2)
        self.assertEqual(self.listed(state="failed"), [])

    def test_a_cancel_is_stored_before_it_is_answered(self):
        server = self.serve()
        request = server.submit("app", b"x", entry="gated")
        self.wait_for_running(1)
        answer = server.request("DELETE", f"/v1/requests/{request}").expect(200)
        self.assertEqual(answer.json()["state"], "cancelled")
        self.restart()
        server.result(request).expect(409)
        self.gate.touch()
        self.retry(request).expect(202)
        self.assertEqual(server.result(request).body, b"x")
        answer = server.request("DELETE", f"/v1/requests/{request}").expect(200)
        self.assertEqual(answer.json()["state"], "succeeded")

    def test_plain_calls_touch_no_disk_and_are_listed_among_the_durable(self):
        server = self.serve()
        server.request("POST", "/v1/apps/app/drain").expect(204)
        before = record_count(server)
        small, large = (
            server.call("app", b"x" * size).headers["Sakia-Request-Id"] for size in (1000, 100_000)
        )
        self.assertEqual(record_count(server), before)
        self.assertEqual(server.result(small).body, b"x" * 1000)
        server.result(large).expect(410)
        self.assert_store_empties()

        made = [small, large]
        for _ in range(4):
            made += [server.submit("app"), server.submit("app", entry="hold")]
            made.append(server.call("app").headers["Sakia-Request-Id"])
        page = server.get("/v1/requests", limit=3)
        found = page["requests"]
        while page["next"]:
            page = server.get("/v1/requests", limit=3, before=page["next"])
            found += page["requests"]
        self.assertEqual([request["id"] for request in found], made[::-1])
        server.result(made[-3]).expect(200)
        self.assertEqual(self.listed(app="app", state="running"), made[3::3][::-1])
        self.assertEqual(self.listed(app="none"), [])
        server.request("GET", "/v1/requests?before=x").expect(400)

    def test_inputs_and_results_larger_than_the_store_survive(self):
        server = self.serve("--store-size", "1MiB")
        bodies = [os.urandom(3_000_000) for _ in range(3)]
        pieces = (bodies[0][at : at + 100_000] for at in range(0, len(bodies[0]), 100_000))
        requests = [server.submit("app", body, entry="hold") for body in (pieces, *bodies[1:])]
        self.restart()
        store = server.get("/v1/status")["store"]
        self.assertEqual((store["used_bytes"], store["spilled_bytes"]), (0, 9_000_000))
        for request in requests:
            release(server, request, b"")
        self.restart()
        self.assertEqual([server.result(request).body for request in requests], bodies)
        self.assert_store_empties()

    def test_results_failures_and_keys_expire(self):
        server = self.serve(config='retention = "1s"')
        server.request("POST", "/v1/apps/app/drain").expect(204)
        before = record_count(server)
        waiting = server.submit("app", entry="hold")
        first = server.call("app", b"x" * 5000, key("k"), entry="unique")
        failed = server.call("app", b"x" * 5000, entry="picky").json()["id"]
        wait_until(lambda: self.listed() == [waiting], "the others have expired")
        server.result(first.headers["Sakia-Request-Id"]).expect(404)
        self.retry(failed).expect(404)
        self.assertNotEqual(server.call("app", b"y", key("k"), entry="unique").body, first.body)
        self.assertEqual(release(server, waiting), b"!")
        wait_until(lambda: record_count(server) == before, "the records are gone")

    def test_an_overloaded_app_does_not_starve_another(self):
        server = self.serve(config='[limits]\napp_requests = 3\napp_input_size = "1MB"')
        server.deploy("other", self.app)
        for bodies in ([b""] * 3, [b"x" * 2_000_000]):
            requests = [server.submit("app", body, entry="hold") for body in bodies]
            for query in ({}, ASYNC):
                self.assertIn("Retry-After", server.call("app", **query).expect(429).headers)
            server.call("other").expect(200)
            for request in requests:
                release(server, request)
            server.call("app").expect(200)

    def test_a_full_disk_refuses_new_work_and_loses_none(self):
        server = self.serve()
        request = server.submit("app", b"kept", entry="gated")
        server.call("app").expect(200)
        pid, unlimited = server.process.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, unlimited))
        self.assertIn(b"objects.sqlite", server.call("app", b"lost", **ASYNC).expect(503).body)
        self.gate.touch()
        server.request("GET", "/healthz").expect(503)
        server.call("app", headers=key("k")).expect(503)
        server.upload("other", self.app).expect(503)
        self.assertEqual(server.call("app", b"plain").body, b"plain")
        self.assertEqual(self.describe(request, wait="600ms")["state"], "running")

        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        self.assertEqual(server.result(request).body, b"kept")
        server.request("GET", "/healthz").expect(200)
        self.gate.unlink()
        self.restart()
        self.assertEqual(self.listed(), [request])
        self.assertEqual(server.result(request).body, b"kept")

    def test_sigterm_finishes_what_runs_and_keeps_what_waits(self):
        server = self.serve()
        waiting = server.submit("app", entry="hold")
        durable = server.submit("app", b"durable", entry="gated")
        with ThreadPoolExecutor() as pool:
            plain = pool.submit(server.call, "app", b"plain", entry="gated")
            self.wait_for_running(2)
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.call("app", entry="none").status == 503, "it drains")
            self.gate.touch()
            self.assertEqual(plain.result().body, b"plain")
        self.assertEqual(server.process.wait(20), 0)
        self.gate.unlink()
        server.start()
        self.assertEqual(server.result(durable).body, b"durable")
        self.assertEqual(release(server, waiting), b"!")

    def test_what_outlasts_the_drain_goes_on_at_the_next_start(self):
        server = self.serve(config='drain_time = "100ms"')
        request = server.submit("app", b"x", entry="gated")
        with ThreadPoolExecutor() as pool:
            plain = pool.submit(server.call, "app", entry="gated")
            self.wait_for_running(2)
            start = time.monotonic()
            self.assertEqual(server.stop(), 0)
            self.assertLess(time.monotonic() - start, 20)
            plain.result().expect(503)
        self.gate.touch()
        server.start()
        self.assertEqual(server.result(request).body, b"x")
        self.assertEqual(self.listed(), [request])
