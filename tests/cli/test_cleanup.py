"""However the command ends, it leaves no process, segment or file."""

import os
import signal
from pathlib import Path

from support import APPS, TestCase, wait_until


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return children + [member for child in children for member in descendants(child)]


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


class Cleanup(TestCase):
    def check(self, end):
        """A function has filled more than the store, and sleeps, when `end(process)` comes."""
        process = self.start(
            *("run", APPS / "toolbox", "--store-size", "1MiB", "--data-dir", self.folder),
            *("--text", "fill 5000000", "--text", "sleep 600000"),
            env={"TMPDIR": self.folder},
        )
        self.assertEqual(process.stderr.readline(), b"asleep\n")
        family = descendants(process.pid)
        self.assertGreaterEqual(len(family), 3)
        shared = [
            line
            for pid in (process.pid, *family)
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
            if line.split()[1].endswith("s")
        ]
        self.assertTrue(any(str(self.folder) in line for line in shared), "nothing spilled")
        self.assertEqual([line for line in shared if not line.endswith("(deleted)")], [])
        sockets = Path("/proc/net/unix").read_text()
        self.assertNotIn("sakia", sockets)

        end(process)
        self.assertNotEqual(process.wait(), 0)
        wait_until(lambda: not any(map(is_alive, family)), "its processes have gone", 10)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_sigkill(self):
        self.check(lambda process: process.kill())

    def test_ctrl_c(self):
        self.check(lambda process: os.killpg(process.pid, signal.SIGINT))

    def test_sigkill_of_the_launcher_too(self):
        def kill_both(process):
            process.send_signal(signal.SIGSTOP)
            os.kill(descendants(process.pid)[0], signal.SIGKILL)
            process.kill()

        self.check(kill_both)
