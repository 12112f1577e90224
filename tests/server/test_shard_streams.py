"""Cross-request triggers that all of a server's shards feed."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

from cluster_case import insist
from partitions_case import origin_of
from server_support import Server
from support import APPS, TestCase, wait_until

BATCHES = """
name = "windows"
source = "windows.py"
entry = "ingest"
functions = { ingest = { sends = ["events"] }, count = {} }
triggers = [{ bucket = "events", kind = "by_batch_size", size = 1000, run = "count" }]
"""
ECHO = 'name = "windows"\nsource = "windows.py"\nentry = "echo"\nfunctions.echo = {}\n'
ADVANCE = """

@sakia.function
def advance(ctx):
    ctx.advance("events", int(ctx.input().text()))
"""


def windows(manifest=None, code=""):
    return {
        "sakia.toml": manifest or (APPS / "windows/sakia.toml").read_text(),
        "windows.py": (APPS / "windows/windows.py").read_text() + code,
    }


class Streams(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server("--shards", 4, shared=self.folder))
        self.gated = {"param.gate": self.folder / "gate"}

    def doors(self):
        """Connections that are open together, so that each shard gets some. Each takes one call."""
        doors = []
        for _ in range(8):
            connection = self.server.connect()
            connection.connect()
            self.addCleanup(connection.close)
            doors.append(copy.copy(self.server))
            doors[-1].connect = lambda connection=connection: connection
        return doors

    def requests(self, state):
        return self.server.get("/v1/requests", state=state, limit=1000)["requests"][::-1]

    def fired(self):
        found = [one for one in self.requests("succeeded") if one["kind"] == "firing"]
        return [self.server.result(one["id"]).body.decode().split() for one in found]

    def drain(self):
        """Gives what each firing has had. No request may have failed, as one for a late object."""
        self.server.request("POST", "/v1/apps/windows/drain").expect(204)
        self.assertEqual(self.requests("failed"), [])
        return self.fired()

    def assert_spread(self, requests):
        self.assertEqual(len({origin_of(request) for request in requests}), 4)

    def test_events_wait_for_older_requests_of_other_shards(self):
        self.server.deploy("windows", windows())
        requests = [
            door.submit("windows", b"%d" % (1000 * n), **(self.gated if n in (1, 2) else {}))
            for n, door in enumerate(self.doors())
        ]
        self.assert_spread(requests)
        for request in requests[3:]:
            self.server.result(request).expect(200)
        self.server.request("POST", "/v1/apps/windows/drain?timeout=100ms").expect(504)
        self.assertEqual(self.fired(), [])
        (self.folder / "gate").touch()
        self.assertEqual(self.drain(), [[str(t), str(t + 1000)] for t in range(0, 8000, 2000)])
        self.assert_spread(door.submit("windows", b"") for door in self.doors())

    def test_an_advance_waits_for_older_requests_of_other_shards(self):
        manifest = windows()["sakia.toml"].replace(
            "echo = {}", 'advance.sends = ["events"]\necho = {}'
        )
        self.server.deploy("windows", windows(manifest, ADVANCE))
        doors = self.doors()
        requests = [doors[0].submit("windows", b"1000", **self.gated)]
        requests += [door.submit("windows", b"9000", entry="advance") for door in doors[1:]]
        self.assert_spread(requests)
        for request in requests[1:]:
            self.server.result(request).expect(200)
        (self.folder / "gate").touch()
        wait_until(self.fired, "the window fires")
        self.assertEqual(self.drain(), [["1000"]])

    def test_the_first_shard_takes_all_delayed_puts(self):
        self.server.deploy("windows", windows())
        path = "/v1/apps/windows/buckets/inbox?delay=1ms"
        puts = [door.request("POST", path, b"x").expect(202).json()["id"] for door in self.doors()]
        self.assertEqual(len({origin_of(put) for put in puts}), 1)

    def test_one_clients_calls_count_once_and_in_order_through_a_deploy_and_a_kill(self):
        self.server.deploy("windows", windows())
        requests, stopping = [], threading.Event()

        def send_some():
            for door in self.doors():
                key = {"Idempotency-Key": str(len(requests))}
                answer = door.call(
                    "windows", b"%d" % (700 * len(requests)), key, **{"async": "true"}
                )
                if answer.status == 202:
                    requests.append(answer.json()["id"])
            return answer

        def send_all():
            while not stopping.wait(0.05):
                insist(send_some).expect(202)

        def await_more():
            count = len(requests)
            wait_until(lambda: len(requests) > count + 16 or sender.done(), "calls go on")
            self.assert_spread(requests[count:])

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send_all)
            try:
                await_more()
                self.server.deploy("windows", windows(code="# Another version."))
                await_more()
                self.server.kill()
                self.server.start()
                await_more()
            finally:
                stopping.set()
            sender.result()
        wanted = {}
        for time in range(0, 700 * len(requests), 700):
            wanted.setdefault(time // 2000, []).append(str(time))
        self.assertEqual(self.drain(), list(wanted.values()))

    def test_a_batch_has_calls_and_puts_in_their_order(self):
        self.server.deploy("windows", windows(BATCHES))
        calls = [
            door.call("windows", b"%d" % n).expect(200).headers["Sakia-Request-Id"]
            for n, door in enumerate(self.doors())
        ]
        self.assert_spread(calls)
        for n, door in enumerate(self.doors(), 8):
            door.request("POST", "/v1/apps/windows/buckets/events", b"%d" % n).expect(202)
        self.assertEqual(self.drain(), [[str(n) for n in range(16)]])

    def test_a_trigger_that_a_deploy_drops_fires_once_all_shards_are_done(self):
        self.server.deploy("windows", windows(BATCHES))
        requests = [
            door.submit("windows", b"%d" % n, **(self.gated if n % 4 in (1, 2) else {}))
            for n, door in enumerate(self.doors())
        ]
        self.assert_spread(requests)
        self.server.deploy("windows", windows(ECHO))
        (self.folder / "gate").touch()
        wait_until(self.fired, "the batch fires")
        self.assertEqual([sorted(one) for one in self.drain()], [[str(n) for n in range(8)]])

    def test_the_first_shard_takes_all_calls_of_a_function_with_a_limit(self):
        self.server.deploy("windows", windows())
        answers = [door.call("windows", b"x", entry="count").expect(200) for door in self.doors()]
        self.assertEqual({one.body for one in answers}, {b"x\n"})
        self.assertEqual(len({origin_of(one.headers["Sakia-Request-Id"]) for one in answers}), 1)
