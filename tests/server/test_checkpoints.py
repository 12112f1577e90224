"""Long and wide requests write what has changed, and go on exactly from there."""

import contextlib
import re
import sqlite3
from pathlib import Path

from server_support import Server
from steps_case import StepsCase
from support import APPS, wait_until


class Checkpoints(StepsCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server(shared=cls.share_folders()))
        cls.server.deploy("steps", APPS / "steps")

    def delta_rows(self):
        """Their keys are `r`, a request's ID, a NUL and a number."""
        address = f"file:{self.server.data}/objects.sqlite?mode=ro"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            keys = [key for (key,) in database.execute("SELECT key FROM records")]
        return sum(key.startswith(b"r") and len(key) == 26 for key in keys)

    def run_through_kills(self, entry, steps, held=0):
        self.close(40, 90, 330)
        request = self.submit(self.server, entry, steps, held)
        for step in (40, 90, 330):
            self.await_step(step)
            self.server.kill()
            self.assertGreater(self.delta_rows(), 0, step)
            self.open(step)
            self.server.start()
        self.assert_each_counted_once(self.server.result(request), steps, held)
        self.assertEqual(self.delta_rows(), 0)
        return self.server.get(f"/v1/requests/{request}")["attempts"]

    def test_a_chain_goes_on_exactly_after_kills(self):
        attempts = self.run_through_kills("chain", 350, held=200)
        # The timeline is stored in deltas too.
        serials = {each["invocation"] for each in attempts}
        self.assertGreater(len(serials), 250)

    def test_a_fan_out_goes_on_exactly_after_kills(self):
        self.run_through_kills("fan", 350)

    def test_a_retry_goes_on_from_the_last_delta(self):
        broken = self.write("50.broken", "")
        self.close(70)
        request = self.submit(self.server, "chain", 80, held=200)
        self.assertIn(b"step 50 is broken", self.server.result(request).expect(500).body)
        self.assertEqual(self.delta_rows(), 0)
        broken.unlink()
        self.server.request("POST", f"/v1/requests/{request}/retry").expect(202)

        self.await_step(70)
        self.server.request("DELETE", f"/v1/requests/{request}").expect(200)
        self.open(70)
        self.server.request("POST", f"/v1/requests/{request}/retry").expect(202)
        self.assert_each_counted_once(self.server.result(request), 80, held=200)

    def test_another_writer_waits_for_one_of_a_fan_out(self):
        self.close(10)
        request = self.submit(self.server, "fan", 200)
        self.await_step(10)
        other = self.submit(self.server, "peek")
        wait_until(lambda: "queued" in str(self.server.get(f"/v1/requests/{other}")), "it waits")
        self.open(10)
        self.assertEqual(self.server.result(other).expect(200).body, b"11")
        self.assert_each_counted_once(self.server.result(request), 200)

    def test_ten_times_the_steps_write_ten_times_the_bytes(self):
        def written():
            counts = Path(f"/proc/{self.server.process.pid}/io").read_text()
            return int(re.search(r"wchar: (\d+)", counts)[1])

        def cost(steps):
            before = written()
            self.server.result(self.submit(self.server, "chain", steps, 10 * steps)).expect(200)
            return written() - before

        small = cost(100)
        self.assertLess(cost(1000), 12 * small)
