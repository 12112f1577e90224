"""The server under wrk: calls beside nginx, durable accepts, a million requests, and overload.

Its arguments choose among: calls, accepts, million, overload.
"""

import contextlib
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from footprint import cpu_seconds, megabytes
from support import ROOT, SAKIA, Command, report

TOKEN = "token-of-the-benchmark"
CALL = "/v1/apps/chain/call"
ROUNDS = 3

AS_CALL = f"""
wrk.method = "POST"
wrk.body = "x"
wrk.headers["Authorization"] = "Bearer {TOKEN}"
"""
SUMMARY = """
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.status, e.connect + e.read + e.write + e.timeout)
end
"""

NGINX = """
worker_processes 1;
daemon off;
pid nginx.pid;
events {}
http {
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path tmp;
  fastcgi_temp_path tmp;
  proxy_temp_path tmp;
  scgi_temp_path tmp;
  uwsgi_temp_path tmp;
  server {
    listen 127.0.0.1:PORT;
    location / { return 200 "x"; }
  }
}
"""


@dataclass
class Load:
    answers: int
    rate: float
    p50: int  # Microseconds.
    p99: int
    refused: int


@dataclass
class Target:
    port: int
    pid: int
    folder: Path
    token: str = TOKEN
    edge_port: int = 0

    def edge(self) -> "Target":
        return Target(self.edge_port, self.pid, self.folder)

    def wrk(
        self,
        path: str,
        connections: int,
        seconds: int,
        *,
        may_refuse: bool = False,
        is_call: bool = True,
    ) -> Load:
        script = self.folder / "call.lua"
        script.write_text((AS_CALL.replace(TOKEN, self.token) if is_call else "") + SUMMARY)
        url = f"http://127.0.0.1:{self.port}{path}"
        command: Command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, url]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        answers, micros, p50, p99, refused, broken = map(int, output.splitlines()[-1].split())
        assert not broken and (may_refuse or not refused), output
        return Load(answers, 1e6 * answers / micros, p50, p99, refused)

    def request(self, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"Authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            return response.status, response.read()

    def get(self, path: str) -> Any:
        return json.loads(self.request("GET", path)[1])

    def deploy(self, name: str, folder: Path | None = None) -> None:
        folder = folder or ROOT / "bench/apps" / name
        files = [f"-Ff=@{file.name}" for file in folder.iterdir() if file.is_file()]
        url = f"http://127.0.0.1:{self.port}/v1/apps/{name}"
        curl = [
            "curl",
            "-fsS",
            "--noproxy",
            "*",
            "-XPUT",
            "--oauth2-bearer",
            self.token,
            *files,
            url,
        ]
        subprocess.run(curl, cwd=folder, check=True, stdout=subprocess.PIPE)

    def settle(self) -> None:
        wait_until(lambda: self.get("/v1/status")["requests"]["active"] == 0)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "waited two minutes in vain"
        time.sleep(0.01)


@contextlib.contextmanager
def running(command: Command, **options: Any) -> Iterator[int]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


@contextlib.contextmanager
def nginx() -> Iterator[Target]:
    with tempfile.TemporaryDirectory() as name, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        folder = Path(name)
        (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
        with running(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as pid:
            wait_until((folder / "nginx.pid").exists)
            yield Target(port, pid, folder)


@contextlib.contextmanager
def empty_sakia(config: str = "", sandbox: str = "on") -> Iterator[Target]:
    """Its data is on the build's disk, since /tmp may be memory."""
    with tempfile.TemporaryDirectory(dir=SAKIA.parents[1]) as name:
        folder = Path(name)
        log = folder / "log"
        command: Command = [
            SAKIA,
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--data-dir",
            folder / "data",
            *("--edge-listen", "127.0.0.1:0", "--config", folder / "server.toml"),
        ]
        (folder / "server.toml").write_text(config)
        env = os.environ | {"SAKIA_TOKEN": TOKEN, "SAKIA_LOG": "info", "SAKIA_SANDBOX": sandbox}
        with log.open("wb") as sink, running(command, env=env, stderr=sink) as pid:
            wait_until(lambda: "listening on" in log.read_text())
            edge_port, port = re.findall(r"http://127.0.0.1:(\d+)", log.read_text())
            yield Target(int(port), pid, folder, edge_port=int(edge_port))


@contextlib.contextmanager
def sakia(sandbox: str = "on") -> Iterator[Target]:
    """With default settings, and the app "chain"."""
    with empty_sakia(sandbox=sandbox) as server:
        server.deploy("chain")
        assert server.request("POST", CALL, b"x") == (200, b"x")
        yield server


def calls(server: Target) -> None:
    with nginx() as fixed:
        busy = [(fixed.wrk(CALL, 64, 3), server.wrk(CALL, 64, 3)) for _ in range(ROUNDS)]
        lone = [(fixed.wrk(CALL, 1, 2), server.wrk(CALL, 1, 2)) for _ in range(ROUNDS)]
    median = statistics.median
    report("calls on 64 connections", median(ours.rate for _, ours in busy), "/s")
    report("  p99", median(ours.p99 for _, ours in busy), "us")
    report("  one nginx worker with a fixed reply", median(its.rate for its, _ in busy), "/s")
    share = median(ours.rate / its.rate for its, ours in busy)
    report("  against nginx", 100 * share, "%", at_least=40)
    report("a call on one connection, p50", median(ours.p50 for _, ours in lone), "us")
    report("  nginx", median(its.p50 for its, _ in lone), "us")
    report("  against nginx", median(ours.p50 / its.p50 for its, ours in lone), "x", at_most=3)

    server.settle()
    before, rest = cpu_seconds(server.pid), 5
    time.sleep(rest)
    report("idle CPU", 100 * (cpu_seconds(server.pid) - before) / rest, "% core", at_most=0.5)


def accepts(server: Target) -> None:
    load = server.wrk(CALL + "?async=true", 64, 8)
    stopped = time.perf_counter()
    server.settle()
    report("durable async accepts on 64 connections", load.rate, "/s", at_least=10_000)
    report("  p50", load.p50, "us")
    report(
        "  from the last accept until all have ended", 1e3 * (time.perf_counter() - stopped), "ms"
    )
    ended = server.get("/v1/apps/chain")["requests"]
    assert ended["succeeded"] > load.answers and ended["failed"] == 0, ended


def million(server: Target) -> None:
    def memory_after(count: int) -> float:
        while count > 0:
            count -= server.wrk(CALL, 64, 2).answers
        server.settle()
        return megabytes(server.pid, "Pss")

    warm, after = memory_after(100_000), memory_after(1_000_000)
    report("memory after 1 million more calls, all processes (PSS)", after, "MB")
    report("  against after the first 100,000", after / warm, "x", at_most=1.1)
    store = server.get("/v1/status")["store"]
    report(
        "  objects and bytes left in the store",
        store["objects"] + store["used_bytes"],
        "",
        at_most=0,
    )


def overload(server: Target) -> None:
    server.deploy("busy")

    def flood(seconds: int) -> Load:
        return server.wrk("/v1/apps/busy/call?async=true", 64, seconds, may_refuse=True)

    wait_until(lambda: flood(2).refused)
    full = megabytes(server.pid, "Pss")
    load = flood(8)
    after = megabytes(server.pid, "Pss")
    assert b'sakia_http_responses_total{code="5' not in server.request("GET", "/metrics")[1]
    report("an overloaded app's 429s", load.rate * load.refused / load.answers, "/s")
    report("  memory, all processes (PSS)", after, "MB")
    report("  against when they began", after / full, "x", at_most=1.1)

    with ThreadPoolExecutor() as pool:
        flooding = pool.submit(flood, 3)
        other = server.wrk(CALL, 1, 2)
        assert flooding.result().refused
    report("  meanwhile a call of another app, p50", other.p50, "us")
    report("  p99", other.p99, "us")
    assert server.request("DELETE", "/v1/apps/busy")[0] == 204


def main() -> None:
    parts = {part.__name__: part for part in (calls, accepts, million, overload)}
    for name in sys.argv[1:] or parts:
        with sakia() as server:
            parts[name](server)


if __name__ == "__main__":
    main()
