"""Child requests start exactly once, through crashes, outages and the ends of their parents."""

import contextlib
import http.client
import sqlite3
from concurrent.futures import ThreadPoolExecutor

from family_case import FamilyCase, files_of, plan
from server_support import Server
from support import wait_until

# Its second checkpoint is a delta, which does not have the call.
LARGE_PARENT = """
@sakia.function
def large(ctx):
    ctx.call("child", '{"count": "child"}', app="billing")
    for number in range(500):
        ctx.send("kept", "", key=f"key {number}")
    ctx.send("next", "")


@sakia.function
def later(ctx):
    count(ctx, "later")
"""
LARGE_PARENT_MANIFEST = """
[functions.large]
sends = ["kept", "next"]

[functions.later]
writes = ["counts"]

[[triggers]]
bucket = "next"
kind = "immediate"
run = "later"
"""


class Recovery(FamilyCase):
    def serve(self, config=""):
        self.server = self.enterContext(Server(config=config, shared=self.folder))
        for name in ("family", "billing"):
            self.deploy(name)

    def crash(self, away=None):
        self.server.kill()
        for name in ("family", "billing"):
            (self.folder / f"{name}.away").unlink(missing_ok=True)
        if away:
            (self.folder / f"{away}.away").touch()
        self.server.start()
        if away:
            self.server.call(away, b"1").expect(503)

    def await_calls(self, parent):
        wait_until(lambda: self.describe(parent)["waits"], "it has made its calls")

    def cancel(self, request):
        self.server.request("DELETE", f"/v1/requests/{request}").expect(200)

    def assert_counts(self, **counts):
        def found():
            return {name: self.count_of(name, "billing") for name in counts}

        wait_until(lambda: all(found()[name] >= counts[name] for name in counts), "they have run")
        self.server.request("POST", "/v1/apps/billing/drain").expect(204)
        self.assertEqual(found(), counts)

    def end_parents(self):
        """Ends a parent in each way, before its child in `billing` can start."""

        def alone(name):
            return {"app": "billing", "count": name}

        failing = {"fail": "no luck", "unless": self.gate(), "reply_to": "parts"}
        failed = self.submit(alone("failed"), failing)
        self.server.result(failed).expect(500)

        cancelled = self.submit(alone("cancelled"), alone("awaited") | {"reply_to": "parts"})
        self.await_calls(cancelled)
        self.cancel(cancelled)

        # On a slow machine, a deadline may pass before the function has committed.
        for seconds in (0.5, 2, 8, 32):
            body = plan(alone("late"), count="late")
            self.server.call("family", body, entry="parent", timeout=f"{seconds}s").expect(504)
            if self.count_of("late") == 1:
                break
        return failed

    def test_children_of_ended_parents_start_after_a_crash(self):
        self.serve()
        self.crash(away="billing")
        failed = self.end_parents()
        self.crash(away="billing")
        self.crash()
        self.assert_counts(failed=1, cancelled=1, late=1, awaited=0)

        self.open()
        self.server.request("POST", f"/v1/requests/{failed}/retry").expect(202)
        self.server.result(failed).expect(200)
        self.crash()
        self.assert_counts(failed=1, cancelled=1, late=1, awaited=0)

    def test_children_of_ended_parents_start_when_their_app_is_back(self):
        self.serve()
        self.crash(away="billing")
        self.end_parents()
        (self.folder / "billing.away").unlink()
        self.deploy("billing")
        self.assert_counts(failed=1, cancelled=1, late=1, awaited=0)

    def test_a_call_lasts_with_the_writes_of_a_parent_that_is_not_durable(self):
        self.serve()
        self.crash(away="billing")
        body = plan({"app": "billing", "count": "child"}, count="parent")
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(self.server.call, "family", body, entry="parent")
            wait_until(lambda: self.count_of("parent") == 1, "its write is stored")
            self.crash()
            with contextlib.suppress(ConnectionError, http.client.HTTPException):
                self.fail(f"the parent has outlived the crash: {answer.result().status}")
        self.assert_counts(child=1)

    def test_it_lasts_with_the_writes_of_a_later_commit_too(self):
        self.serve()
        self.crash(away="billing")
        files = files_of("family")
        files["family.py"] += LARGE_PARENT
        files["sakia.toml"] += LARGE_PARENT_MANIFEST
        self.server.deploy("family", files)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.server.call, "family", b"", entry="large")
            wait_until(lambda: self.count_of("later") == 1, "its write is stored")
            self.crash()
        self.assert_counts(child=1)

    def test_a_damaged_call_stops_neither_the_server_nor_other_calls(self):
        self.serve()
        self.crash(away="billing")
        parent = self.submit(*({"app": "billing", "count": name} for name in ("bad", "good")))
        self.await_calls(parent)
        self.cancel(parent)
        self.server.kill()
        database = sqlite3.connect(self.server.data / "objects.sqlite")
        with contextlib.closing(database), database:
            first = "SELECT min(key) FROM records WHERE key >= x'6f' AND key < x'70'"
            damage = database.execute(f"UPDATE records SET value = x'c1' WHERE key = ({first})")
            self.assertEqual(damage.rowcount, 1)
        (self.folder / "billing.away").unlink()
        self.server.start()
        self.assert_counts(bad=0, good=1)
        self.assertRegex(self.server.log(), f"(?m)^(?=.*{parent}).*its stored call cannot be read")

    def test_a_parent_that_is_cancelled_while_its_app_is_away_settles_its_calls(self):
        self.serve()
        waiting = self.submit({"app": "billing", "gate": self.gate(), "reply_to": "parts"})
        (awaited,) = self.await_starts()
        self.crash(away="billing")
        calling = self.submit({"app": "billing", "count": "alone"}, count="calling")
        wait_until(lambda: self.count_of("calling") == 1, "its call is stored")
        self.crash(away="family")
        self.cancel(waiting)
        self.cancel(calling)
        self.await_state(awaited, "cancelled")
        self.assert_counts(alone=1)

    def test_a_parent_finds_a_child_that_could_no_longer_start(self):
        self.serve()
        parent = self.submit({"app": "billing", "gate": self.gate(), "reply_to": "parts"})
        (child,) = self.await_starts()
        files = files_of("billing")
        files["sakia.toml"] = files["sakia.toml"].replace('child = { writes = ["counts"] }', "")
        self.server.deploy("billing", files)
        self.crash()
        self.await_starts(2)
        self.open()
        self.assertEqual(self.server.result(parent).expect(200).body, b"1")
        self.assertEqual(self.starts_at(), [child] * 2)

    def test_a_child_outlasts_the_retention_until_its_parent_is_done(self):
        self.serve('retention = "1s"')
        parent = self.submit(
            {"app": "billing", "gate": self.gate(), "count": "once", "reply_to": "parts"},
            {"app": "billing", "gate": self.gate("last"), "reply_to": "parts"},
        )
        (child,) = self.await_starts()
        self.crash(away="family")
        self.open()
        self.await_state(child, "succeeded")
        self.await_sweep("billing")
        self.assertIsNone(self.describe(child)["expires_at"])

        self.crash()
        wait_until(
            lambda: "1 child request" in str(self.describe(parent)["waits"]), "it has the result"
        )
        self.assertEqual(self.count_of("once", "billing"), 1)
        self.assertEqual(set(self.starts_at()), {child})
        self.open("last")
        self.await_erased(child)
