"""Each tick of a schedule starts one request."""

import time
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from server_support import Server
from support import sakia, wait_until
from timing_support import TimingCase, ticks_of

OFTEN = 'schedules = [{ every = "250ms", run = "tick" }]\n'
NIGHTLY = 'schedules = [{ cron = "30 4 * * *", zone = "Asia/Kathmandu", run = "tick" }]\n'


class Served(TimingCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server(shared=self.folder))

    def await_ticks(self, more=3):
        goal = len(ticks_of(self.server)) + more
        wait_until(lambda: len(ticks_of(self.server)) >= goal, "it ticks", 60)

    def assert_one_gap(self, begin, end):
        """No tick ran twice, and none is missing but those from between the two times."""
        gaps = [pair for pair in pairwise(ticks_of(self.server)) if pair[1] - pair[0] != 0.25]
        self.assertEqual(len(gaps), 1, gaps)
        self.assertLess(gaps[0][0], begin)
        self.assertGreater(gaps[0][1], end - 0.25)

    def test_each_tick_runs_once_through_deploys_and_a_crash(self):
        for version in "123":
            self.server.deploy("timing", self.files(version, OFTEN))
            self.await_ticks()
        self.server.kill()
        killed_at = time.time()
        time.sleep(1)
        self.server.start()
        self.await_ticks(5)
        self.server.request("POST", "/v1/apps/timing/drain").expect(204)
        self.assert_one_gap(killed_at, killed_at + 1)
        request = self.server.get("/v1/requests")["requests"][0]
        self.assertEqual((request["kind"], request["entry"]), ("tick", "tick"))

    def test_the_ticks_of_a_pause_become_one(self):
        self.server.deploy("timing", self.files("1", OFTEN))
        self.await_ticks()
        self.server.request("PATCH", "/v1/apps/timing", {"paused": True}).expect(200)
        paused_at = time.time()
        self.assertIsNone(self.server.get("/v1/apps/timing")["schedules"][0]["next"])
        time.sleep(1)
        self.server.request("PATCH", "/v1/apps/timing", {"paused": False}).expect(200)
        self.await_ticks(5)
        self.server.request("POST", "/v1/apps/timing/drain").expect(204)
        self.assert_one_gap(paused_at, paused_at + 1)

    def test_a_deploy_removes_a_schedule_and_a_rollback_brings_it_back_from_then(self):
        self.server.deploy("timing", self.files("1", OFTEN))
        self.await_ticks()
        self.server.deploy("timing", self.files("2"))
        removed_at = time.time()
        time.sleep(1)
        self.server.request("POST", "/v1/apps/timing/rollback").expect(200)
        self.await_ticks()
        self.server.request("POST", "/v1/apps/timing/drain").expect(204)
        self.assert_one_gap(removed_at, removed_at + 1.25)

    def test_describe_gives_the_next_tick_in_its_zone(self):
        self.server.deploy("timing", self.files("1", NIGHTLY))
        (schedule,) = self.server.get("/v1/apps/timing")["schedules"]
        next_tick = datetime.fromisoformat(schedule.pop("next"))
        self.assertEqual(f"{next_tick.astimezone(ZoneInfo('Asia/Kathmandu')):%T}", "04:30:00")
        self.assertLessEqual(next_tick.timestamp() - time.time(), 86400)
        written = {"run": "tick", "cron": "30 4 * * *", "every": None, "zone": "Asia/Kathmandu"}
        self.assertEqual(schedule, written)
        described = sakia("describe", "timing", env=self.server.client_env)
        self.assertRegex(described.stdout.decode(), r"tick +30 4 \* \* \* \(Asia/Kathmandu\) +\d")


class Local(TimingCase):
    def app(self, schedules):
        for name, text in self.files("1", schedules).items():
            self.write(f"app/{name}", text)
        return self.folder / "app"

    def test_run_says_that_it_does_not_tick(self):
        app = (self.app(OFTEN), "--data-dir", self.folder / "data")
        done = sakia("run", *app, "--entry", "tick", "--param", "tick=now", "--text", "now")
        self.assert_prints(done, b"now")
        self.assertIn(b"only a server", done.stderr)

    def test_check_says_what_is_wrong(self):
        daily = 'run = "tick", cron = "@daily"'
        for table, words in {
            'run = "tick"': ('"cron"', "is missing"),
            f'{daily}, every = "1s"': ("remove one",),
            'run = "tick", cron = "0 25 * * *"': ('the hour "25"',),
            'run = "tick", every = "1ms"': ("at least 10ms",),
            'run = "tack", every = "1s"': ('did you mean "tick"',),
            f'{daily}, zone = "Europe/Pariss"': ("no time zone",),
            f'{daily}, zone = "Europe/../UTC"': ("no time zone",),
            f'{daily}, zone = "localtime"': ("no time zone",),
            f"{daily} }}, {{ {daily}": ("twice",),
        }.items():
            with self.subTest(table):
                done = sakia("check", self.app(f"schedules = [{{ {table} }}]\n"))
                self.assert_fails(done, 2, "sakia.toml:1:", *words)
