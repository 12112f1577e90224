"""An event-time stream loses no event, whatever delays it."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from server_support import Server
from support import APPS, TestCase, sakia, wait_until

LATE_BUCKET = """late = "rest"
[[triggers]]
bucket = "rest"
kind = "immediate"
run = "echo"
"""


def windows_app(more="", code=""):
    return {
        "sakia.toml": (APPS / "windows/sakia.toml").read_text() + more,
        "windows.py": (APPS / "windows/windows.py").read_text() + code,
    }


class Run(TestCase):
    def stream(self, lines, more="", code=""):
        for name, text in windows_app(more, code).items():
            self.write(name, text)
        return sakia("run", self.folder, "--stream", stdin=lines)

    def test_a_late_event_fails_the_run_and_the_others_count(self):
        done = self.stream(b"1000\n2001\n1999\n")
        self.assertEqual((done.returncode, done.stdout), (1, b"1000\n2001\n"))
        self.assertRegex(done.stderr.decode(), "late object.*1999 ms.*watermark of 2001 ms")

    def test_drop_late_drops_it(self):
        self.assert_prints(self.stream(b"1000\n2001\n1999\n", "drop_late = true"), b"1000\n2001\n")

    def test_a_retry_makes_no_event_late(self):
        self.assert_prints(self.stream(b"1000\nflaky 1500\n2500\n"), b"1000 1500\n2500\n")

    def test_a_window_that_is_retried_keeps_its_turn(self):
        code = """
seen = Path(__file__).with_name("seen")
@sakia.function
def note(ctx):
    start = ctx.param("window_start")
    if start == "0" and ctx.attempt() == 1:
        raise OSError("the first attempt fails")
    with seen.open("a") as file:
        print(start, ctx.attempt(), file=file)
"""
        more = """[[triggers]]
bucket = "events"
kind = "by_time"
event_time = true
window = "1s"
run = "note"
[functions.note]
max_concurrency = 1
backoff = "300ms"
"""
        self.assertEqual(self.stream(b"0 1000 2000\n", more, code).returncode, 0)
        self.assertEqual((self.folder / "seen").read_text(), "0 2\n1000 1\n2000 1\n")


class Served(TestCase):
    def serve(self, more="", **options):
        self.server = self.enterContext(Server(**options))
        self.server.deploy("windows", windows_app(more))

    def send(self, text):
        self.server.call("windows", text.encode()).expect(200)

    def requests(self, state):
        return self.server.get("/v1/requests", state=state)["requests"][::-1]

    def windows(self):
        """Drains the app. No request may have failed."""
        self.server.request("POST", "/v1/apps/windows/drain").expect(204)
        self.assertEqual(self.requests("failed"), [])
        fired = [one for one in self.requests("succeeded") if one["entry"] == "events:count"]
        return [self.server.result(one["id"]).body.decode().strip() for one in fired]

    def late_request(self, count=1):
        wait_until(lambda: len(self.requests("failed")) == count, "the late object is kept")
        return self.requests("failed")[-1]

    def command(self, *arguments):
        done = sakia(*arguments, env=self.server.client_env)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.decode()

    def test_late_objects_outlast_the_retention_and_a_restart_until_they_are_retried(self):
        self.serve(config='retention = "1s"')
        self.send("2001 1999 5")
        late = self.late_request()
        self.assertEqual((late["late_objects"], late["expires_at"]), (2, None))
        other = self.server.submit("windows", b"", entry="echo")
        path = f"/v1/requests/{other}"
        wait_until(lambda: self.server.request("GET", path).status == 404, "others have expired")
        self.server.kill()
        self.server.start()

        self.command("retry", late["id"])
        self.assertIn('"late" bucket', self.server.result(late["id"]).expect(500).json()["detail"])
        self.server.deploy("windows", windows_app(LATE_BUCKET))
        self.command("retry", late["id"])
        self.assertIn(self.server.result(late["id"]).body, (b"19995", b"51999"))
        self.assertIn('sakia_late_kept_bytes{app="windows"} 0', self.metrics())

    def test_past_the_quota_they_only_last_for_the_retention_until_some_are_deleted(self):
        self.serve(config='limits.late_quota = "6KiB"')
        self.send("9000 1")
        first = self.late_request()
        self.server.kill()
        self.server.start()
        self.send("2")
        second = self.late_request(2)
        self.assertIn("late_quota", second["error"])
        self.assertIsNotNone(second["expires_at"])

        self.command("cancel", first["id"])
        self.server.request("POST", f"/v1/requests/{first['id']}/retry").expect(409)
        self.send("3")
        self.assertIsNone(self.late_request(2)["expires_at"])

    def test_late_objects_roll_no_deploy_back(self):
        self.serve()
        self.send("9000")
        version = self.server.deploy("windows", windows_app(code="# Another version."))["version"]
        for count in range(1, 41):
            self.send("1")
            self.late_request(count)
        app = self.server.get("/v1/apps/windows")
        self.assertEqual((app["version"], app["rolled_back"]), (version, None))

    def metrics(self):
        return self.server.request("GET", "/metrics").body.decode()

    def test_the_watermark_and_the_late_count_are_shown_and_last(self):
        self.serve("drop_late = true")
        request = self.server.submit("windows", b"61000 1 2")
        self.server.result(request)
        self.server.kill()
        self.server.start()
        wait_until(lambda: self.server.get("/v1/apps/windows")["watermarks"], "it has resumed")
        for arguments in (["status"], ["describe", request]):
            self.assertRegex(self.command(*arguments), r"events:count +1970-01-01T00:01:01\S* +2\n")
        for arguments in (["triggers", "windows"], ["describe", "windows"]):
            self.assertRegex(self.command(*arguments), r"1970-01-01T00:01:01\S*, 2 late objects")
        labels = '{app="windows",trigger="events:count"}'
        self.assertIn(f"sakia_trigger_watermark_seconds{labels} 61", self.metrics())
        self.assertIn(f"sakia_trigger_late_objects_total{labels} 2", self.metrics())

    def test_idle_counts_no_pause_no_restart_and_no_freeze(self):
        self.serve('idle = "1s"')
        self.send("1990")
        self.command("pause", "windows")
        time.sleep(1.3)
        self.server.submit("windows", b"1991")
        self.command("resume", "windows")
        self.send("1992")
        self.server.kill()
        time.sleep(1.3)
        self.server.start()
        self.send("1993")
        os.kill(self.server.process.pid, signal.SIGSTOP)
        time.sleep(1.5)
        os.kill(self.server.process.pid, signal.SIGCONT)
        self.send("1994")
        wait_until(lambda: any(r["kind"] == "firing" for r in self.requests("succeeded")), "idle")
        self.assertEqual(self.windows(), ["1990 1991 1992 1993 1994"])

    def test_events_wait_for_a_request_of_the_last_version_through_a_restart(self):
        self.serve(shared=self.folder)
        gate = self.folder / "gate"
        slow = self.server.submit("windows", b"1000", **{"param.gate": gate})
        self.server.deploy("windows", windows_app(code="# Another version."))
        self.send("5000")
        self.server.kill()
        self.server.start()
        self.send("7000")
        time.sleep(1.2)
        self.assertEqual(self.server.get(f"/v1/requests/{slow}")["state"], "running")
        gate.touch()
        self.assertEqual(self.windows(), ["1000", "5000", "7000"])

    def test_firings_stay_within_the_limit_on_an_apps_requests(self):
        self.serve(config="limits.app_requests = 20")
        self.server.request("PATCH", "/v1/apps/windows/triggers/events:count", {"paused": True})
        times = [str(2000 * i) for i in range(45)]
        self.send(" ".join(times))
        self.assertEqual(self.server.get("/v1/apps/windows")["active_requests"], 20)
        self.server.call("windows", b"0").expect(429)
        self.server.kill()
        self.server.start()
        self.assertEqual(self.server.get("/v1/apps/windows")["active_requests"], 20)
        self.command("resume", "windows", "--trigger", "events:count")
        self.assertEqual(self.windows(), times)

    def test_what_the_first_release_stored_counts_once_and_its_keys_match(self):
        self.server = Server(config='retention = "87600h"')
        for name, text in windows_app('lateness = "100s"\n').items():
            path = self.server.data / "versions/1/files" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        with closing(sqlite3.connect(self.server.data / "objects.sqlite")) as database:
            database.executescript(Path(__file__).with_name("data-windows-0.1.0.sql").read_text())
        self.enterContext(self.server)
        self.assertEqual(self.windows(), ["1900", " ".join(["101900"] * 5)])

        (put,) = (one for one in self.requests("succeeded") if one["kind"] == "put")
        path, key = "/v1/apps/windows/buckets/inbox?delay=5ms", {"Idempotency-Key": "delayed"}
        self.assertEqual(
            self.server.request("POST", path, b"x", headers=key).json()["id"], put["id"]
        )
