"""Drives the app `steps`, on a server or in a cluster."""

from support import PATIENCE, TestCase, wait_until


class StepsCase(TestCase):
    def submit(self, server, entry, steps=0, held=0):
        params = {"param.folder": self.folder, "param.steps": steps, "param.held": held}
        return server.submit("steps", entry=entry, timeout="10m", **params)

    def close(self, *steps):
        for step in steps:
            self.write(f"{step}.closed", "")

    def await_step(self, step):
        wait_until((self.folder / f"{step}.reached").exists, f"step {step} runs", 2 * PATIENCE)

    def open(self, step):
        (self.folder / f"{step}.closed").unlink()

    def assert_each_counted_once(self, answer, steps, held=0):
        marks = [f"{number}={number}" for number in range(1, steps + 1)]
        marks += [f"h{number}" for number in range(held)]
        self.assertEqual(answer.expect(200).body.decode().split(), marks)
