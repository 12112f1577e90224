"""Under a low limit on processes and threads, the command says so."""

import os
import signal
import subprocess
import unittest

from executor_support import ExecutorCase
from support import PATIENCE, command, environment, wait_until


@unittest.skipUnless(os.getuid() == 0, "the limit counts all of a user's processes")
class LowLimit(ExecutorCase):
    def start_under(self, limit, *arguments):
        """As a user that has no other process. It may read what root may."""
        user = 1_000_000 + os.getpid() % 10_000 * 100 + limit
        rights = [f"--{kind}-caps=+dac_override" for kind in ("inh", "ambient")]
        prefix = ["prlimit", f"--nproc={limit}", "setpriv", f"--reuid={user}", *rights]
        self.log = self.folder / f"log-{limit}"
        with self.log.open("wb") as log:
            process = subprocess.Popen(
                prefix + command((*arguments, "--data-dir", self.folder / f"data-{limit}")),
                env=environment({"SAKIA_LOG": "info", "XDG_CACHE_HOME": self.folder / "cache"}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def assert_explained(self, status):
        self.assertIn(status, (1, 2), self.log.read_text())
        self.assertIn("ulimit -u", self.log.read_text())

    def test_serve(self):
        for limit in range(1, 100):
            process = self.start_under(limit, "serve", "--listen", "127.0.0.1:0")
            wait_until(
                lambda it=process: it.poll() is not None or "listening" in self.log.read_text(),
                f"it serves or ends with {limit} processes",
            )
            if process.poll() is None:
                break
            self.assert_explained(process.returncode)
        self.assertGreater(limit, 1)
        process.send_signal(signal.SIGTERM)
        self.assertEqual(process.wait(PATIENCE), 0)

    def test_run(self):
        self.make("py", "first = sakia.function(lambda ctx: ctx.reply('it ran'))")
        self.folder.chmod(0o755)
        for limit in range(1, 100):
            if (status := self.start_under(limit, "run", self.app).wait(PATIENCE)) == 0:
                break
            self.assert_explained(status)
        self.assertGreater(limit, 1)
        self.assertIn("it ran", self.log.read_text())
