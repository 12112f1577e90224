"""Nexmark's events, and what DuckDB says that each query must give for them.

SAKIA_DUCKDB_PYTHON names a Python that has DuckDB. `./dev.sh test` fetches one.
"""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from cluster_case import ClusterCase, insist
from cluster_process import descendants_of
from support import ROOT, SAKIA, open_to_functions, wait_until

NEXMARK = ROOT / "apps/nexmark"
QUERIES = ["q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11"]
DUCKDB = os.environ.get("SAKIA_DUCKDB_PYTHON", Path.home() / ".cache/sakia-dev/duckdb/bin/python")
GENERATOR = SAKIA.parent / "nexmark_generate"


@functools.cache
def generate(**options):
    arguments = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
    return subprocess.check_output([GENERATOR, *arguments])


@functools.cache
def expected(events):
    """Each query's lines, sorted."""
    with tempfile.TemporaryDirectory(prefix="sakia-nexmark-") as name:
        file = Path(name, "events.jsonl")
        file.write_bytes(events)
        subprocess.run([DUCKDB, NEXMARK / "expected.py", file, name], check=True)
        return {q: sorted(Path(name, f"{q}.csv").read_bytes().splitlines()) for q in QUERIES}


def kill_executors(server):
    """Gives how many it has killed."""
    count = 0
    for pid in descendants_of(server.process.pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "sakia-executor\n":
                os.kill(pid, signal.SIGKILL)
                count += 1
    return count


class NexmarkCase(ClusterCase):
    """All queries at once, each from the file `self.log` into a file of its own."""

    def setUp(self):
        super().setUp()
        self.log = open_to_functions(self.folder) / "events.jsonl"
        self.log.touch()
        # Over two minutes, so that every query has windows that close, and sessions that do not.
        self.events = generate(events=30_000, rate=200, disorder=4000)

    def files(self):
        files = {file.name: file.read_text() for file in NEXMARK.glob("*.[ch]pp")}
        manifest = (NEXMARK / "sakia.toml").read_text().partition("triggers =")[0]
        for query in QUERIES:
            manifest += f'[[sources]]\nkind = "file"\npath = "{self.log}"\nrun = "{query}"\n'
            manifest += f'[[sinks]]\nkind = "file"\npath = "{self.folder / query}"\n'
            manifest += f'bucket = "{query}_results"\n'
        return files | {"sakia.toml": manifest}

    def results(self, query):
        file = self.folder / query
        return file.read_bytes() if file.exists() else b""

    def append_with_faults(self, *faults):
        """Appends the events in parts that end within lines. A fault hits as each is being read,
        when some results are written and others wait in windows."""
        size = len(self.events) // (len(faults) + 2) + 1
        parts = [self.events[at : at + size] for at in range(0, len(self.events), size)]
        for part, fault in zip(parts, [None, *faults, None], strict=True):
            before = len(self.results("q0"))
            with self.log.open("ab") as file:
                file.write(part)
            wait_until(lambda old=before: len(self.results("q0")) > old, "it reads the part")
            if fault:
                fault()
            wait_until(lambda: self.results("q5"), "a window has fired")

    def assert_lines(self, query, output, events):
        found, wanted = sorted(output.splitlines()), expected(events)[query]
        self.assertTrue(wanted, f"the events are too few for {query}")
        if found != wanted:
            lost, wrong = sorted(set(wanted) - set(found)), sorted(set(found) - set(wanted))
            self.fail(f"{query}: {len(found)} lines, not {len(wanted)}; {lost[:3]=}, {wrong[:3]=}")

    def assert_exact(self, server=None):
        if server:
            insist(lambda: server.request("POST", "/v1/apps/nexmark/drain?timeout=150s")).expect(
                204
            )
            self.assertEqual(
                server.get("/v1/requests", app="nexmark", state="failed")["requests"], []
            )
        for query in QUERIES:
            with self.subTest(query):
                self.assert_lines(query, self.results(query), self.events)
