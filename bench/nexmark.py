"""Nexmark on a server, from files into a file, beside Flink SQL. DuckDB judges every result.

Its arguments choose among: rates, keys, latency, and the queries, such as q5. With `alone`, Flink
does not run. micromamba fetches Flink, which needs Java 17. docs/performance.md has the method.
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from footprint import megabytes
from peers import ISOLATED, PEERS, SYSTEMS, install_from_conda
from support import ROOT, SAKIA, Command, report

from server import Target, empty_sakia

APP = ROOT / "apps/nexmark"
QUERIES = ["q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11"]
EVENTS = int(os.environ.get("SAKIA_BENCH_EVENTS", 5_000_000))
CORES = len(os.sched_getaffinity(0))
START, WINDOW, LATENESS = 1_704_067_200_000, 10_000, 4_000  # Milliseconds, as in the app.
EVENTS_IN_A_WINDOW = 50_000  # For latency.


def conda_python(name: str, *packages: str) -> Path:
    prefix = PEERS.with_name(name)
    if not prefix.exists():
        install_from_conda(prefix, *packages)
    return prefix / "bin/python"


class Events:
    """Generated events, dealt out to a file for each core, and the right results for them."""

    def __init__(self, folder: Path, count: int, *options: str) -> None:
        self.folder, self.whole, self.parts = folder, folder / "events.jsonl", folder / "parts"
        self.parts.mkdir(parents=True)
        with self.whole.open("wb") as file:
            generate: Command = [folder.with_name("generate"), "--events", str(count), *options]
            subprocess.run(generate, stdout=file, check=True)
        subprocess.run(["split", "-n", f"r/{CORES}", self.whole, self.parts / "part"], check=True)

    def judge(self, queries: list[str]) -> None:
        python = conda_python("duckdb", "python-duckdb=1.5")
        chosen = [f"--query={query}" for query in queries]
        subprocess.run([python, APP / "expected.py", self.whole, self.folder, *chosen], check=True)

    def check(self, query: str, output: list[Path]) -> None:
        assert digest(output) == digest([self.folder / f"{query}.csv"]), f"{query} is wrong"


def digest(files: list[Path]) -> int:
    """Of their lines, in any order."""
    total = 0
    for path in files:
        with path.open("rb") as file:
            total += sum(map(hash, file))
    return total


class System(Protocol):
    def follow(self, query: str) -> None: ...
    def append(self, query: str, lines: bytes) -> None: ...
    def output(self, query: str) -> list[Path]: ...


class Sakia:
    """One app has a source and a sink for each query."""

    def __init__(self, server: Target, folder: Path) -> None:
        self.server, self.folder = server, folder
        app = shutil.copytree(APP, folder / "app", ignore=shutil.ignore_patterns("generate.*"))
        manifest = (app / "sakia.toml").read_text().partition("triggers = ")[0]
        for query in QUERIES:
            (folder / query).mkdir()
            source, sink = (
                json.dumps(str(folder / name)) for name in (f"{query}/*", f"{query}.csv")
            )
            manifest += f'[[sources]]\nkind = "file"\npath = {source}\nrun = "{query}"\n'
            manifest += f'[[sinks]]\nkind = "file"\npath = {sink}\nbucket = "{query}_results"\n'
        (app / "sakia.toml").write_text(manifest)
        server.deploy("nexmark", app)

    def ask(self, method: str, path: str, body: object = None) -> None:
        text = b"" if body is None else json.dumps(body).encode()
        status, answer = self.server.request(method, "/v1/apps/nexmark" + path, text)
        assert status < 300, answer

    def seconds(self, query: str, files: Path) -> float:
        self.ask("PATCH", "", {"paused": True})
        for file in files.iterdir():
            (self.folder / query / file.name).hardlink_to(file)
        started = time.perf_counter()
        self.ask("PATCH", "", {"paused": False})
        self.ask("POST", "/drain?timeout=10m")
        return time.perf_counter() - started

    def follow(self, query: str) -> None:
        (self.folder / query / "events").touch()

    def append(self, query: str, lines: bytes) -> None:
        with (self.folder / query / "events").open("ab") as file:
            file.write(lines)

    def output(self, query: str) -> list[Path]:
        return list(self.folder.glob(f"{query}.csv"))


@contextlib.contextmanager
def sakia(work: Path) -> Iterator[Sakia]:
    with tempfile.TemporaryDirectory(dir=work) as name:
        Path(name).chmod(0o755)
        with empty_sakia(f"[sandbox]\nwritable = [{json.dumps(name)}]\n") as server:
            yield Sakia(server, Path(name))


class Flink:
    def __init__(self, process: "subprocess.Popen[str]", folder: Path) -> None:
        self.process, self.folder, self.appended = process, folder, 0

    def submit(self, query: str, files: Path, follows: bool = False) -> float:
        assert self.process.stdin and self.process.stdout
        shutil.rmtree(self.folder / query, ignore_errors=True)
        paths = {
            "events": files,
            "output": self.folder / query,
            "checkpoints": self.folder / "state",
        }
        job = {"query": query, "follows": follows} | paths
        print(json.dumps(job, default=str), file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def follow(self, query: str) -> None:
        (self.folder / "followed").mkdir()
        self.submit(query, self.folder / "followed", follows=True)

    def append(self, query: str, lines: bytes) -> None:
        """Flink reads no file twice, so each piece is a new one."""
        self.appended += 1
        (self.folder / "piece").write_bytes(lines)
        (self.folder / "piece").rename(self.folder / f"followed/{query}-{self.appended:06}")

    def output(self, query: str) -> list[Path]:
        return list((self.folder / query).glob("part-*"))


@contextlib.contextmanager
def flink(work: Path) -> Iterator[Flink]:
    python = conda_python("flink", "apache-flink=2.1", "python=3.11")
    command: Command = [*ISOLATED, python, "-B", SYSTEMS / "with_flink.py"]
    env = os.environ | {"JVM_ARGS": "-Xms8g -Xmx8g -XX:+UseParallelGC"}
    env["PATH"] = f"{python.parent}:{env['PATH']}"
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:
        yield Flink(process, work / "flink")


def rates(work: Path, queries: list[str], peer: Flink | None) -> dict[str, list[float]]:
    """For each query: Sakia's events a second, and Flink's."""
    events, few = Events(work / "many", EVENTS), Events(work / "few", 100)
    warm_up = Events(work / "some", EVENTS // 10, "--rate", "10000")
    events.judge(queries)
    found: dict[str, list[float]] = {}
    for query in queries:
        with sakia(work) as ours:
            found[query] = [EVENTS / ours.seconds(query, events.parts)]
            events.check(query, ours.output(query))
        report(f"{query}, events", found[query][0] / 1e6, "M/s")
        if peer:
            peer.submit(query, warm_up.parts)
            start = peer.submit(query, few.parts)
            found[query].append(EVENTS / (peer.submit(query, events.parts) - start))
            events.check(query, peer.output(query))
            report("  Flink", found[query][1] / 1e6, "M/s")
            report(f"{query}, against Flink", found[query][0] / found[query][1], "x", at_least=1.5)
    if peer:
        mean = statistics.geometric_mean(ours / theirs for ours, theirs in found.values())
        report("Nexmark against Flink, geometric mean", mean, "x", at_least=5)
    return found


@contextlib.contextmanager
def repeating(action: Callable[[], object], interval: float) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(interval):
            with contextlib.suppress(OSError):  # A process or a file may go while it is read.
                action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def sliding_window(work: Path, count: int) -> tuple[float, float]:
    """Seconds and peak megabytes of query 5. Each key has a bid every 4 s, for 20 s."""
    events = Events(work / f"keys{count}", 0)
    with events.whole.open("w") as file:
        for number in range(5 * count):
            key = number * 7919 % count if number % 1000 else 0
            file.write(
                f'{{"kind":"bid","date_time":{START + number * 4000 // count},"auction":{key},'
                '"bidder":1,"price":1,"extra":""}\n'
            )
    (events.parts / "whole").hardlink_to(events.whole)
    events.judge(["q5"])
    sizes: list[float] = []
    with sakia(work) as ours:
        with repeating(lambda: sizes.append(megabytes(ours.server.pid, "Pss")), 0.05):
            seconds = ours.seconds("q5", events.parts)
        events.check("q5", ours.output("q5"))
    return seconds, max(sizes)


def keys(work: Path) -> None:
    few, many = sliding_window(work, 100_000), sliding_window(work, 1_000_000)
    for index, (name, unit) in enumerate([("time", "s"), ("memory", "MB")]):
        report(f"a sliding window of a million keys, {name}", many[index], unit)
        report(f"  {name} against 100,000 keys", many[index] / few[index], "x", at_most=12)


def delays(work: Path, system: System, rate: float) -> list[float]:
    """Of query 8's results, in milliseconds from the write of the event that ends their window."""
    count = min(int(rate * 20), EVENTS)
    per_second = 1000 * EVENTS_IN_A_WINDOW // WINDOW
    events = Events(work / f"paced{type(system).__name__}", count, "--rate", str(per_second))
    events.judge(["q8"])
    step = int(rate / 20)
    with events.whole.open("rb") as file:
        pieces = list(iter(lambda: b"".join(file.readline() for _ in range(step)), b""))
    written: dict[int, float] = {}  # By the window's start.
    seen: dict[bytes, float] = {}
    offsets: dict[Path, int] = {}

    def look() -> None:
        for path in system.output("q8"):
            if path.stat().st_size > offsets.setdefault(path, 0):
                with path.open("rb") as results:
                    results.seek(offsets[path])
                    text = b"".join(results.read().rpartition(b"\n")[:2])
                offsets[path] += len(text)
                seen.update(dict.fromkeys(text.splitlines(), time.perf_counter()))

    system.follow("q8")
    with repeating(look, 0.002):
        began = time.perf_counter()
        for number, piece in enumerate(pieces):
            time.sleep(max(0, began + number * step / rate - time.perf_counter()))
            system.append("q8", piece)
            last = json.loads(piece[piece.rfind(b"\n", 0, -1) + 1 :])["date_time"]
            for start in range(START + WINDOW * len(written), last - LATENESS - WINDOW + 1, WINDOW):
                written[start] = time.perf_counter()
        time.sleep(3)
    # The first windows warm up, and the last may wait for more events.
    counted = list(written)[len(written) // 5 : -2]
    starts = {
        line: start
        for line in (events.folder / "q8.csv").read_bytes().splitlines()
        if (start := int(line.rpartition(b",")[2])) in counted
    }
    if missing := len(starts.keys() - seen.keys()):
        report("  results that never came", 100 * missing / len(starts), "%")
    assert not (missing and isinstance(system, Sakia))
    return [1000 * (seen[line] - written[start]) for line, start in starts.items() if line in seen]


def latency(work: Path, name: str, system: System, rate: float) -> None:
    report(f"{name}, query 8 at half of its full load", rate / 1e6, "M/s")
    percentiles = statistics.quantiles(delays(work, system, rate), n=100)
    report("  from a window's end to its result, p50", percentiles[49], "ms")
    report("  p99", percentiles[98], "ms")


def main() -> None:
    given = set(sys.argv[1:])
    queries = [query for query in QUERIES if query in given]
    if not given - {"alone"}:
        given |= {"rates", "keys", "latency"}
    if "rates" in given:
        queries = QUERIES
    elif "latency" in given and "q8" not in queries:
        queries.append("q8")
    with tempfile.TemporaryDirectory(dir=SAKIA.parents[1]) as name, contextlib.ExitStack() as stack:
        work = Path(name)
        build: Command = ["c++", "-std=c++20", "-O2", APP / "generate.cpp", "-o", work / "generate"]
        subprocess.run(build, check=True)
        if "keys" in given:
            keys(work)
        peer = stack.enter_context(flink(work)) if queries and "alone" not in given else None
        found = rates(work, queries, peer) if queries else {}
        if "latency" in given:
            with sakia(work) as ours:
                latency(work, "Sakia", ours, found["q8"][0] / 2)
            if peer:
                latency(work, "Flink", peer, found["q8"][1] / 2)


if __name__ == "__main__":
    main()
