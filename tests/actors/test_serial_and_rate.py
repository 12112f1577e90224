"""`serial` and `rate`, under `sakia run` and on a server."""

import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

from server_support import Server
from support import ROOT, sakia, wait_until
from timing_support import TimingCase

sys.path.insert(0, str(ROOT / "sdk/python"))
from sakia import Workflow


class Defined(TimingCase):
    def test_a_python_workflow_passes_its_keys_on(self):
        flow = Workflow("keys", source=self.write("app.py", ""), secrets="KEY", calls=["other"])
        keys = {"concurrency": 7, "serial": "group", "rate": "5/s"}
        flow.function("f", **keys)
        schedules = [{"run": "f", "every": "10s"}, {"run": "f", "cron": "0 2 * * *", "zone": "UTC"}]
        for schedule in schedules:
            flow.schedule(**schedule)
        manifest = tomllib.loads(flow._files()["sakia.toml"].decode())
        self.assertEqual(manifest["functions"], {"f": keys})
        self.assertEqual((manifest["secrets"], manifest["calls"]), (["KEY"], ["other"]))
        self.assertEqual(manifest["schedules"], schedules)


class Run(TimingCase):
    def run_app(self, to, words, **options):
        for name, text in self.files(**options).items():
            self.write(f"app/{name}", text)
        place = (self.folder / "app", "--data-dir", self.folder / "data", "--executors", 4)
        return sakia("run", *place, "--param", f"to={to}", "--text", " ".join(words))

    def test_each_group_runs_in_order_and_a_retry_keeps_its_place(self):
        texts = ["1", "flaky", *map(str, range(2, 20))]
        words = [f"{group}:{text}" for text in texts for group in ("a", "b", "")]
        self.assert_prints(self.run_app("step", words), b"")
        for group in ("a", "b", ""):
            self.assert_in_turn(group, ["1", "flaky", *texts[1:]])

    def test_each_reads_what_the_one_before_wrote(self):
        for consistency in ("eventual", "strong"):
            done = self.run_app("add", [f"{consistency}:"] * 30, consistency=consistency)
            self.assert_prints(done, "".join(f"{n} " for n in range(1, 31)).encode())

    def test_a_rate_counts_retries(self):
        self.assert_prints(self.run_app("fetch", [":flaky"] * 5 + [":crash", ":"]), b"")
        self.assert_fetches(18, 0.05)


class Served(TimingCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Server("--executors", 4, shared=self.folder))
        self.server.deploy("timing", self.files())

    def step(self, group, text):
        return self.server.submit("timing", text.encode(), entry="step", group=group)

    def test_a_group_keeps_its_order_across_versions_and_others_pass_it(self):
        requests = [self.step("a", "held"), self.step("a", "1")]
        self.await_begun("a", "held")
        self.server.deploy("timing", self.files("2"))
        requests += [self.step("a", text) for text in ("broken", "2")]
        self.server.call("timing", b"other", entry="step", group="b").expect(200)

        def states():
            details = self.server.get(f"/v1/requests/{requests[-1]}")
            return [each["state"] for each in details["invocations"]]

        wait_until(lambda: states() == ["waiting_for_group"], "the last one waits")
        described = sakia("describe", requests[-1], env=self.server.client_env)
        self.assertIn(b"waiting for its group", described.stdout)
        self.assertEqual(self.begun("a"), ["held"])
        (self.folder / "held").touch()
        statuses = [self.server.result(request).status for request in requests]
        self.assertEqual(statuses, [200, 200, 500, 200])
        self.assert_in_turn("a", ["held", "1", "broken", "broken", "broken", "2"])
        self.assertEqual([note["version"] for note in self.notes("begin", "a")], list("112222"))

    def test_the_order_of_firing_outlasts_a_crash(self):
        # The oldest request fires last, so the requests' age would give another order.
        self.server.submit("timing", b"a:3", **{"param.to": "step", "param.after": "go"})
        self.step("a", "held")
        self.await_begun("a", "held")
        self.server.deploy("timing", self.files("2"))
        self.step("a", "1")
        (self.folder / "go").touch()

        def is_queued(count):
            functions = self.server.get("/v1/apps/timing")["functions"]
            return next(each for each in functions if each["name"] == "step")["queued"] == count

        wait_until(lambda: is_queued(2), "two wait")
        last = self.step("a", "4")
        self.server.call("timing", b"", {"Idempotency-Key": "all is stored"}).expect(200)
        self.server.kill()
        self.server.start()
        self.await_begun("a", "held", 2)
        (self.folder / "held").touch()
        self.server.result(last).expect(200)
        self.assertEqual(self.begun("a"), ["held", "held", "1", "3", "4"])

    def test_the_next_does_not_run_beside_one_that_is_cancelled(self):
        first, second, third = (self.step("a", text) for text in ("held", "1", "2"))
        self.await_begun("a", "held")
        for request in (second, first):
            self.server.request("DELETE", f"/v1/requests/{request}").expect(200)
        self.server.result(third).expect(200)
        self.assertEqual(self.begun("a"), ["held", "2"])
        stopped, started = (
            self.server.get(f"/v1/requests/{request}")["attempts"][0] for request in (first, third)
        )
        self.assertLess(stopped["ended_at"], started["started_at"])

    def test_no_update_is_lost_while_two_versions_share_the_traffic(self):
        def add(number):
            if number == 20:
                self.server.deploy("timing", self.files("2"))
            return int(self.server.call("timing", entry="add", group="a").expect(200).body)

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(sorted(pool.map(add, range(100))), list(range(1, 101)))

    def test_a_restart_gains_no_start(self):
        self.server.deploy("timing", self.files("2", rate="1/h"))
        self.server.call("timing", b"first", entry="fetch").expect(200)
        for stop in (self.server.kill, self.server.stop):
            stop()
            self.server.start()
            self.server.call("timing", b"early", entry="fetch", timeout="500ms").expect(504)
        self.assertEqual([note["text"] for note in self.notes("fetch")], ["first"])

    def test_versions_share_a_rate(self):
        self.server.request("PATCH", "/v1/apps/timing", {"paused": True}).expect(200)
        requests = [self.server.submit("timing", b": " * 10, **{"param.to": "fetch"})]
        self.server.deploy("timing", self.files("2"))
        requests.append(self.server.submit("timing", b": " * 10, **{"param.to": "fetch"}))
        self.server.request("PATCH", "/v1/apps/timing", {"paused": False}).expect(200)
        for request in requests:
            self.server.result(request).expect(200)
        self.assertEqual({note["version"] for note in self.notes()}, {"1", "2"})
        self.assert_fetches(20, 0.05)
