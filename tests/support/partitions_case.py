"""What holds for an app whose requests are spread, be it over shards or over nodes."""

import copy
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from edge_support import files_of
from support import APPS, wait_until

APART = APPS / "apart"
SERIAL = 'echo = { serial = "group" }'


def apart(label="one", echo="echo = {}", statement=""):
    files = files_of(APART, "echo = {}", echo)
    code = files["apart.py"].decode().replace('"one"', f'"{label}"')
    return files | {"apart.py": code.replace("def echo(ctx):", f"def echo(ctx):\n    {statement}")}


def origin_of(request):
    """Whoever has numbered it, durable or not."""
    return int(request[:16], 16) >> 1


def doors_to(test, server, count):
    """Connections that are open together, so that each shard gets some. Each takes one call."""
    doors = []
    for _ in range(count):
        connection = server.connect()
        if connection.sock is None:
            connection.connect()
        test.addCleanup(connection.close)
        doors.append(copy.copy(server))
        doors[-1].connect = lambda connection=connection: connection
    return doors


class PartitionsCase:
    """It needs `server`, with the app "apart" and the folder `shared`; `doors()`, which gives ways
    in that are good for one call each and reach every partition; and `partitions`, their number.
    """

    def submit_everywhere(self, **query):
        """Gives a request of each partition, with its input."""
        found = {}
        for number, door in enumerate(self.doors()):
            request = door.submit("apart", b"%d" % number, **query)
            found[request] = number
        self.assertEqual(len({origin_of(request) for request in found}), self.partitions)
        return found

    def answers(self, app="apart", body=b"x", **query):
        return [door.call(app, body, **query) for door in self.doors()]

    def runs(self):
        file = self.shared / "runs"
        return file.read_text().split() if file.exists() else []

    def gate(self, name):
        (self.shared / name).touch()
        self.addCleanup((self.shared / name).unlink, missing_ok=True)
        return self.shared / name

    def verdict(self, request):
        path = f"/v1/requests/{request}/buckets/review?key=verdict"
        self.server.request("POST", path, b"yes").expect(204)

    def test_calls_of_all_partitions_are_counted_and_listed_once(self):
        before = self.server.get("/v1/apps/apart")["requests"]["succeeded"]
        plain = [answer.expect(200).headers["Sakia-Request-Id"] for answer in self.answers()]
        self.assertEqual(len({origin_of(request) for request in plain}), self.partitions)
        durable = self.submit_everywhere()
        for request, number in durable.items():
            self.assertEqual(self.server.result(request).body, b"one:%d" % number)
        after = self.server.get("/v1/apps/apart")["requests"]["succeeded"]
        self.assertEqual(after - before, len(plain) + len(durable))

        listed, page = [], {}
        while len(listed) < len(plain) + len(durable):
            found = self.server.get("/v1/requests", app="apart", limit=5, **page)
            listed += [one["id"] for one in found["requests"]]
            page = {"before": found["next"]}
        self.assertEqual(listed[: len(plain) + len(durable)], [*plain, *durable][::-1])
        for request in plain:
            self.assertEqual(self.server.get(f"/v1/requests/{request}")["state"], "succeeded")

    def test_a_key_that_comes_everywhere_at_once_starts_one_request(self):
        for key in map(str, range(10)):
            doors = self.doors()
            together = threading.Barrier(len(doors))

            def call(door, key=key, together=together):
                together.wait()
                headers = {"Idempotency-Key": key}
                return door.call("apart", key, headers, entry="gated", **self.in_shared)

            with ThreadPoolExecutor(len(doors)) as pool:
                answers = list(pool.map(call, doors))
            self.assertEqual({one.expect(200).body.decode() for one in answers}, {f"one:{key}"})
            self.assertEqual(len({one.headers["Sakia-Request-Id"] for one in answers}), 1)
        self.assertEqual(self.runs(), [str(key) for key in range(10)])
        for answer in self.answers(headers={"Idempotency-Key": "0"}):
            answer.expect(422)

    def test_a_running_request_is_found_from_anywhere(self):
        requests = list(self.submit_everywhere(entry="ask"))
        self.assertEqual(self.server.get("/v1/apps/apart")["active_requests"], len(requests))
        for request in requests:
            self.server.request("POST", f"/v1/requests/{request}/retry").expect(409)
        self.server.request("POST", "/v1/apps/apart/drain?timeout=100ms").expect(504)
        for door, request in zip(self.doors()[::-1], requests, strict=True):
            path = f"/v1/requests/{request}/buckets/review?key=verdict"
            door.request("POST", path, b"yes").expect(204)
        self.server.request("POST", "/v1/apps/apart/drain").expect(204)
        for door, request in zip(self.doors()[::-1], requests, strict=True):
            self.assertIn(b"asked", door.request("GET", f"/v1/requests/{request}/events").body)
            self.assertEqual(self.server.result(request).body, b"one:yes")

    def test_a_cancelled_request_is_retried_on_the_current_version_and_found_there(self):
        requests = self.submit_everywhere(entry="ask")
        for request in requests:
            ended = self.server.request("DELETE", f"/v1/requests/{request}").expect(200)
            self.assertEqual(ended.json()["state"], "cancelled")
        self.server.deploy("apart", apart("two", SERIAL))
        for request in requests:
            self.server.request("POST", f"/v1/requests/{request}/retry").expect(202)
            self.assertEqual(self.server.get(f"/v1/requests/{request}")["state"], "running")
            self.verdict(request)
            self.assertEqual(self.server.result(request).body, b"two:yes")

    def test_a_pause_and_a_deploy_hold_everywhere_once_they_are_answered(self):
        for label in ("two", "three"):
            self.server.request("PATCH", "/v1/apps/apart", {"paused": True}).expect(200)
            self.assertEqual({one.status for one in self.answers()}, {503})
            self.server.request("PATCH", "/v1/apps/apart", {"paused": False}).expect(200)
            self.server.deploy("apart", apart(label))
            self.assertEqual({one.body.decode() for one in self.answers()}, {f"{label}:x"})
        self.server.request("POST", "/v1/apps/apart/rollback").expect(200)
        self.assertEqual({one.body for one in self.answers()}, {b"two:x"})

    def test_old_versions_stay_for_their_requests_and_then_go(self):
        def versions():
            return len(self.server.get("/v1/apps/apart")["versions"])

        requests = self.submit_everywhere(entry="ask")
        self.server.deploy("apart", apart("two"))
        self.server.deploy("apart", apart("three", SERIAL))
        answers = self.answers()
        self.assertEqual({one.body for one in answers}, {b"three:x"})
        self.assertEqual(len({origin_of(one.headers["Sakia-Request-Id"]) for one in answers}), 1)
        for request in requests:
            self.assertEqual(versions(), 2)
            self.verdict(request)
            self.assertEqual(self.server.result(request).body, b"one:yes")
        wait_until(lambda: versions() == 1, "the first version has retired")

    def test_failures_anywhere_roll_a_version_back(self):
        def is_rolled_back():
            return {one.body for one in self.answers()} == {b"one:x"}

        for _ in range(10):
            self.assertTrue(is_rolled_back())
        self.server.deploy("apart", apart("two", statement="raise sakia.Fatal('no')"))
        self.assertFalse(is_rolled_back())
        wait_until(is_rolled_back, "the version is rolled back")

    def test_children_run_beside_their_parents_or_at_their_apps_home(self):
        self.server.deploy("family", APPS / "family")
        for entry in ("fib", "abroad"):
            answers = self.answers(body=b"6", entry=entry)
            self.assertEqual({one.expect(200).body for one in answers}, {b"8"})

    def test_a_child_has_its_parents_version_although_only_the_home_takes_calls(self):
        closed = self.gate("closed")
        requests = self.submit_everywhere(entry="gated_parent", **self.in_shared)
        wait_until(self.runs, "a parent runs")
        self.server.deploy("apart", apart("two", SERIAL))
        closed.unlink()
        for request in requests:
            self.assertEqual(self.server.result(request).body, b"one:child")

    def test_deleting_the_app_ends_it_everywhere(self):
        requests = self.submit_everywhere(entry="ask")
        self.server.request("DELETE", "/v1/apps/apart").expect(204)
        self.assertEqual({one.status for one in self.answers()}, {404})
        self.server.deploy("apart", apart("two"))
        for request in requests:
            self.server.request("GET", f"/v1/requests/{request}").expect(404)
        self.assertEqual(self.server.get("/v1/requests", app="apart")["requests"], [])
        self.assertEqual({one.body for one in self.answers()}, {b"two:x"})

    def assert_each_ran_once(self, numbers):
        self.assertEqual(Counter(self.runs()), Counter(map(str, numbers)))

    @property
    def in_shared(self):
        return {"param.folder": self.shared}
