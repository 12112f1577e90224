"""What tests of the `sakia` command share.

SAKIA_BIN names the command; the default is the one in build/bin. Unless XDG_CACHE_HOME,
XDG_CONFIG_HOME and XDG_DATA_HOME are set, the tests keep those beside that folder, never in the
user's home.
"""

import os
import signal
import subprocess
import tempfile
import textwrap
import time
import unittest
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SAKIA = Path(os.environ.get("SAKIA_BIN", ROOT / "build/bin/sakia")).resolve()
APPS = Path(__file__).resolve().parent / "apps"
PATIENCE = 180  # Seconds. A first compile on a busy machine must fit.

os.environ.setdefault("XDG_CACHE_HOME", str(SAKIA.parents[1] / "test-home/cache"))
os.environ.setdefault("XDG_CONFIG_HOME", str(SAKIA.parents[1] / "test-home/config"))
os.environ.setdefault("XDG_DATA_HOME", str(SAKIA.parents[1] / "test-home/data"))

Finished = subprocess.CompletedProcess[bytes]


def sakia(
    *arguments: object, stdin: bytes = b"", env: Mapping[str, object] = {}, **options: Any
) -> Finished:
    """Runs the command to its end. `env` adds variables; `options` go to `subprocess.run`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": PATIENCE} | options
    return subprocess.run(command(arguments), input=stdin, env=environment(env), **options)


def command(arguments: tuple[object, ...]) -> list[str]:
    return [str(SAKIA), *map(str, arguments)]


def environment(more: Mapping[str, object]) -> dict[str, str]:
    return os.environ | {name: str(value) for name, value in more.items()}


def open_to_functions(folder: Path) -> Path:
    """Lets sandboxed functions write there. Under a server that is root, they are another user."""
    folder.chmod(0o777)
    return folder


def wait_until(condition: Callable[[], object], what: str, seconds: float = PATIENCE) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s in vain until {what}")
        time.sleep(0.01)


def processes_in_session(session: int) -> Iterator[tuple[int, str]]:
    """The ID and name of each live process that descends from one begun by `TestCase.start`."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            head, _, tail = stat.read_text(errors="replace").rpartition(") ")
        except OSError:
            continue
        fields = tail.split()
        if fields and fields[0] != "Z" and int(fields[3]) == session:
            yield int(stat.parent.name), head.partition(" (")[2]


class TestCase(unittest.TestCase):
    """Gives each test an empty `self.folder`."""

    _shared_parent: Path | None = None

    @classmethod
    def share_folders(cls) -> Path:
        """For `shared` of a server that the whole class uses: each `self.folder` will lie in it."""
        parent = tempfile.TemporaryDirectory(prefix="sakia-tests-")
        cls._shared_parent = Path(cls.enterClassContext(parent))
        return cls._shared_parent

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="sakia-test-", dir=self._shared_parent)
        self.folder = Path(self.enterContext(folder))
        if self._shared_parent:
            open_to_functions(self.folder)

    def write(self, name: str, content: str | bytes) -> Path:
        """Writes a file under `self.folder`. Text is dedented."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    def start(
        self, *arguments: object, env: Mapping[str, object] = {}, **options: Any
    ) -> subprocess.Popen[bytes]:
        """Starts the command in a session of its own, with pipes. The test's end kills it."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            command(arguments), env=environment(env), start_new_session=True, **(pipes | options)
        )
        self.enterContext(process)
        self.addCleanup(process.send_signal, signal.SIGKILL)
        return process

    def assert_prints(self, done: Finished, output: bytes) -> None:
        self.assertEqual(done.returncode, 0, done.stderr.decode(errors="replace"))
        self.assertEqual(done.stdout, output)

    def assert_fails(self, done: Finished, status: int, *words: object) -> None:
        """It ended with that status and no output, and its message has all of `words`."""
        message = done.stderr.decode(errors="replace")
        self.assertEqual(done.returncode, status, message)
        self.assertFalse(done.stdout)
        for word in words:
            self.assertIn(str(word), message)
