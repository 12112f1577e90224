"""What a server has acknowledged survives SIGKILL, and counts once."""

import http.client
import itertools
import os
import random
import signal
import tempfile
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster_support import descendants_of
from server_support import Server
from support import APPS, ROOT, TestCase, sakia, wait_until

ORDERS = ROOT / "examples/orders"
WAITS = APPS / "waits"


def all_requests(server, **query):
    while True:
        page = server.get("/v1/requests", limit=1000, **query)
        yield from page["requests"]
        if page["next"] is None:
            return
        query["before"] = page["next"]


def batches(server):
    """Fires what is open, and gives the words of each batch, oldest first."""
    server.request("POST", "/v1/apps/waits/drain").expect(204)
    firings = [r for r in all_requests(server, app="waits") if r["kind"] == "firing"]
    return [server.result(r["id"]).expect(200).body.decode().split() for r in reversed(firings)]


def put(server, path, body, **options):
    return server.request("POST", "/v1/" + path, body, **options)


class Load(threading.Thread):
    """Sends `send(name)` with new names until `finish`, and notes which were acknowledged."""

    def __init__(self, prefix, send, repeats):
        super().__init__(daemon=True)
        self.prefix, self.send, self.repeats = prefix, send, repeats
        self.acknowledged = {}
        self.lost_answers = 0
        self.error = None
        self.goes_on = True
        self.start()

    def run(self):
        for number in itertools.count():
            if not self.goes_on:
                return
            while not self.attempt(f"{self.prefix}{number}") and self.repeats and not self.error:
                pass
            time.sleep(0.01)

    def attempt(self, name):
        try:
            answer = self.send(name)
        except (OSError, http.client.HTTPException):
            self.lost_answers += 1
            time.sleep(0.005)
            return False
        if answer.status == 202:
            self.acknowledged[name] = answer.json()["id"]
        elif answer.status != 503:
            self.error = answer
        return answer.status == 202

    def finish(self):
        self.goes_on = False
        self.join()
        assert self.error is None, self.error
        assert self.lost_answers > 0 and len(self.acknowledged) > 20
        return self.acknowledged


class Kills(unittest.TestCase):
    def test_twenty_kills_under_load_lose_and_repeat_nothing(self):
        bank = Path(self.enterContext(tempfile.TemporaryDirectory()))
        server = self.enterContext(Server(shared=bank))
        orders = {file.name: file.read_text() for file in ORDERS.iterdir()}
        orders["sakia.toml"] += f'[env]\nORDERS_BANK = "{bank}"\n'
        server.deploy("orders", orders)
        server.deploy("waits", WAITS)

        def call(app, text, key=None, **query):
            headers = {"Idempotency-Key": key} if key else {}
            return server.call(app, text.encode(), headers, **query, **{"async": "true"})

        def put_event(name):
            key = {"Idempotency-Key": name}
            return put(server, "apps/waits/buckets/events", name.encode(), headers=key)

        loads = [
            Load("book", lambda name: call("orders", f"{name} 12", name), True),
            Load("unicorn", lambda name: call("orders", f"{name} 12", name), True),
            Load("pen", lambda name: call("orders", f"{name} 12"), False),
            Load("bump", lambda name: call("waits", name, name, entry="bump"), True),
            Load("sent", lambda name: call("waits", name, name, entry="emit"), True),
            Load("put", put_event, True),
        ]
        dice = random.Random(4)
        for _ in range(20):
            time.sleep(dice.uniform(0.02, 0.3))
            server.kill()
            server.start()
        books, unicorns, pens, bumps, sent, puts = (load.finish() for load in loads)

        for name, request in (books | pens).items():
            self.assertEqual(server.result(request).body.decode(), f"shipped {name} 12\n")
        for name, request in unicorns.items():
            self.assertRegex(server.result(request).body.decode(), f"^refunded {name} 12: .*stock")
        for request in bumps.values():
            self.assertEqual(server.result(request).body, b"+")
        events = Counter(word for batch in batches(server) for word in batch[1:])
        self.assertEqual(events, Counter([*sent, *puts]))

        wait_until(lambda: server.get("/v1/status")["requests"]["active"] == 0, "all have ended")
        booked = Counter(str(link.readlink()) for link in bank.iterdir() if link.is_symlink())
        self.assertEqual(set(booked.values()), {1})
        expected = {f"charge {name} 12" for name in books | unicorns | pens}
        expected |= {f"refund {name} 12" for name in unicorns}
        # A pen whose answer was lost may have been accepted all the same.
        self.assertEqual({e for e in booked if "pen" not in e or e in expected}, expected)
        calls = (bank / "calls").read_text().split()
        self.assertGreater(len(calls), len(set(calls)), "no kill came during a payment")
        wait_until(lambda: server.get("/v1/status")["store"]["objects"] == 0, "the store is empty")


class Waits(TestCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server())
        self.server.deploy("waits", WAITS)

    def restart(self):
        self.server.kill()
        self.server.start()

    def waits_of(self, request):
        def describe():
            return self.server.get(f"/v1/requests/{request}")

        wait_until(lambda: describe()["unfinished"] == 0 and describe()["waits"], "it waits")
        return describe()["waits"]

    def test_an_order_waits_for_its_decision_through_a_restart(self):
        self.server.deploy("orders", ORDERS)
        request = self.server.submit("orders", b"piano 4000")
        (wait,) = self.waits_of(request)
        self.assertEqual((wait["bucket"], wait["external"]), ("review", True))
        self.assertIn('"decision"', wait["text"])
        self.assertEqual(self.server.get("/v1/status")["invocations"]["running"], 0)
        self.restart()
        put(self.server, f"requests/{request}/buckets/paid", b"").expect(400)
        put(self.server, f"requests/{request}/buckets/review?key=decision", b"yes").expect(204)
        self.restart()
        self.assertEqual(self.server.result(request).body, b"shipped piano 4000\n")
        put(self.server, f"requests/{request}/buckets/review?key=decision", b"yes").expect(409)

    def test_a_request_waits_for_a_bucket_that_no_function_sends_to(self):
        first, second = (self.server.submit("waits", text) for text in (b"a", b"b"))
        self.assertEqual(self.waits_of(first)[0]["bucket"], "answers")
        put(self.server, f"requests/{second}/buckets/answers", b"!").expect(204)
        self.assertEqual(self.server.result(second).body, b"b!")
        self.assertEqual(self.server.get(f"/v1/requests/{first}")["state"], "running")
        late = self.server.call("waits", b"c", timeout="50ms").expect(504)
        self.assertIn('"answers"', late.json()["detail"])

    def test_without_a_server_such_a_request_fails_at_once(self):
        self.assert_fails(sakia("run", WAITS, "--text", "a"), 1, '"answers"', "only a server")

    def test_a_delay_does_not_start_over_with_a_restart(self):
        request = self.server.submit("waits", b"1.5", entry="remind")
        (before,) = self.waits_of(request)
        self.server.submit("waits", b"0", entry="remind")  # Is stored after its checkpoint.
        self.restart()
        restarted = time.time()
        sent, arrived = map(float, self.server.result(request).body.split())
        self.assertIsNotNone(before["until"])
        self.assertLess(sent, restarted)
        self.assertGreaterEqual(arrived - sent, 1.5)

    def test_an_open_batch_moves_to_the_next_version(self):
        for name in "abc":
            self.server.call("waits", name.encode(), entry="emit").expect(200)
        waiting = self.server.submit("waits", b"1000", entry="remind")  # Keeps the first alive.
        files = {file.name: file.read_text() for file in WAITS.iterdir() if file.is_file()}
        files["waits.py"] = files["waits.py"].replace('"first"', '"second"')
        files["sakia.toml"] = files["sakia.toml"].replace("size = 10", "size = 4")
        self.server.deploy("waits", files)
        self.restart()
        for name in "de":
            self.server.call("waits", name.encode(), entry="emit").expect(200)
        self.assertEqual(len(self.server.get("/v1/apps/waits")["versions"]), 2)
        self.server.request("DELETE", f"/v1/requests/{waiting}").expect(200)
        self.assertEqual(batches(self.server), [["second", *"abcd"], ["second", "e"]])

    def test_a_deleted_trigger_keeps_no_request_waiting_for_the_outside(self):
        before = self.server.submit("waits", b"a")
        self.waits_of(before)
        self.server.request("DELETE", "/v1/apps/waits/triggers/answers:answered").expect(204)
        after = self.server.submit("waits", b"b", timeout="30s")
        self.assertEqual([self.server.result(r).body for r in (after, before)], [b"b", b"a"])

    def test_a_paused_trigger_that_only_an_old_version_has_can_be_resumed(self):
        path = "/v1/apps/waits/triggers/answers:answered"
        self.server.request("PATCH", path, {"paused": True}).expect(200)
        request = self.server.submit("waits", b"a")
        put(self.server, f"requests/{request}/buckets/answers", b"!").expect(204)
        files = {file.name: file.read_text() for file in WAITS.iterdir() if file.is_file()}
        self.server.deploy("waits", {n: t.replace("answered", "heard") for n, t in files.items()})
        old = self.server.get("/v1/apps/waits/triggers")["triggers"][-1]
        self.assertEqual((old["name"], old["paused_firings"]), ("answers:answered", 1))
        resumed = self.server.request("PATCH", path, {"paused": False}).expect(200)
        self.assertEqual(resumed.json()["state"], "active")
        self.assertEqual(self.server.result(request).body, b"a!")

    def test_calls_are_answered_while_another_app_is_slow_to_unload(self):
        def supervisors():
            family = descendants_of(self.server.process.pid)
            return {p for p in family if Path(f"/proc/{p}/comm").read_text() == "sakia-sandbox\n"}

        others = supervisors()
        self.server.deploy("slow", APPS / "mirror")
        self.server.call("slow").expect(200)
        (supervisor,) = supervisors() - others
        os.kill(supervisor, signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            try:
                deletion = pool.submit(self.server.request, "DELETE", "/v1/apps/slow")
                wait_until(lambda: len(self.server.get("/v1/apps")["apps"]) == 1, "it is unlisted")
                for _ in range(20):
                    self.server.call("waits", b"a", entry="emit").expect(200)
                self.assertFalse(deletion.done())
            finally:
                os.kill(supervisor, signal.SIGCONT)
            deletion.result().expect(204)
        self.assertFalse(Path(f"/proc/{supervisor}").exists())
