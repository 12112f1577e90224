"""Completed workflows of three durable steps, with idempotency keys, on 64 connections.

Sakia's steps have `side_effects`, and Restate's are `ctx.run`. Each system runs alone, with its
default settings, and syncs to the build's disk. Every answer is checked.

Its arguments choose among: restate, server, cluster. npm fetches Restate, and micromamba the
Node.js that its SDK needs, unless RESTATE_NODE names one of version 22 or later.
"""

import contextlib
import http.client
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from peers import ISOLATED, PEERS, install_from_conda
from support import ROOT, SAKIA, Command, report

from server import ROUNDS, SUMMARY, TOKEN, Load, Target, empty_sakia, running, wait_until

CONNECTIONS = 64
SECONDS = int(os.environ.get("SAKIA_BENCH_SECONDS", 8))  # Of each round, and of the warm-up.
RESTATE = PEERS.with_name("restate")
INGRESS, ADMIN, SERVICE = 8080, 9070, 9080  # Restate's default ports.
HEADERS = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}

# The input n is also the key, and its answer is 8n + 11. An answer must be that of a call which is
# still open, so none can count twice.
SCRIPT = """
local open, threads = {}, {}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function init(arguments)
  number = tonumber(arguments[1])
  wrk.headers["Authorization"] = "Bearer " .. arguments[2]
  wrk.headers["Content-Type"] = "application/json"
end
function request()
  number = number + 1
  open[8 * number + 11] = true
  wrk.headers["Idempotency-Key"] = tostring(number)
  return wrk.format("POST", nil, nil, tostring(number))
end
function response(status, headers, body)
  local answer = tonumber(body) or 0
  if not open[answer] then wrong = wrong + 1 end
  open[answer] = nil
end
"""
VERDICT = """
local summarise = done
function done(...)
  print(threads[1]:get("wrong"))
  summarise(...)
end
"""


def post(port: int, path: str, body: object, **headers: str) -> tuple[http.client.HTTPMessage, str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as server:
        server.request("POST", path, json.dumps(body), HEADERS | headers)
        response = server.getresponse()
        text = response.read().decode()
    assert response.status < 300, text
    return response.headers, text


def load(target: Target, path: str, first: int, pause_ms: int = 0) -> Load:
    """For `SECONDS`, with the keys after `first`. A connection pauses before each call."""
    script = target.folder / "steps.lua"
    pacing = f"function delay() return {pause_ms} end\n" if pause_ms else ""
    script.write_text(SCRIPT + SUMMARY + VERDICT + pacing)
    command: Command = [
        *("wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "--timeout", "30s", "-s", script),
        *(f"http://127.0.0.1:{target.port}{path}", "--", str(first), TOKEN),
    ]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    wrong, answers, micros, p50, p99, refused, broken = map(int, output.split()[-7:])
    assert not (wrong or refused or broken), output
    return Load(answers, 1e6 * answers / micros, p50, p99, refused)


def measure(target: Target, path: str, id_header: str) -> Load:
    """The round of the median rate."""

    def call_with_one_key() -> tuple[str, str]:
        headers, text = post(target.port, path, 5, **{"Idempotency-Key": "repeated"})
        return headers[id_header], text

    before = call_with_one_key()
    loads = [load(target, path, first=(1 + turn) * 10**8) for turn in range(1 + ROUNDS)][1:]
    assert before[0] and before[1] == "51" and call_with_one_key() == before, "a key was forgotten"
    return next(one for one in loads if one.rate == statistics.median_low(x.rate for x in loads))


def fetch_restate() -> tuple[Path, Path]:
    """Gives its server, and a Node.js for its SDK."""
    server = "node_modules/@restatedev/restate-server-*/bin/restate-server"
    if not any(RESTATE.glob(server)):
        packages = ["@restatedev/restate-server@1.8", "@restatedev/restate-sdk@1"]
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(RESTATE)]
        subprocess.run([*install, *packages], check=True)
    node = Path(os.environ.get("RESTATE_NODE") or RESTATE / "nodejs/bin/node")
    if "RESTATE_NODE" not in os.environ and not node.exists():
        if not shutil.which("micromamba"):
            sys.exit("put micromamba on PATH, or set RESTATE_NODE to a Node.js 22 or later")
        install_from_conda(RESTATE / "nodejs", "nodejs=22")
    return next(RESTATE.glob(server)), node


def inside_namespace(server: str, node: str) -> None:
    """The working folder is Restate's. The end of this process ends the others."""
    env = os.environ | {"RESTATE_DISABLE_TELEMETRY": "true", "NODE_ENV": "production"}
    env |= {"RESTATE_LOGGING": "WARN", "RESTATE_LOG_FILTER": "warn"}  # No line for each call.
    Path("node_modules").symlink_to(RESTATE / "node_modules")
    shutil.copy(ROOT / "bench/peer_systems/with_restate.js", "service.mjs")
    for command in ([server, "--no-logo", "--listen-mode=tcp"], [node, "service.mjs"]):
        subprocess.Popen(command, env=env, stdout=sys.stderr)

    def is_registered() -> bool:
        with contextlib.suppress(OSError, AssertionError):
            post(ADMIN, "/deployments", {"uri": f"http://127.0.0.1:{SERVICE}"})
            return post(INGRESS, "/steps/call", 0)[1] == "11"
        return False

    wait_until(is_registered)
    found = measure(Target(INGRESS, 0, Path.cwd()), "/steps/call", "x-restate-id")
    print(json.dumps(vars(found)))


def restate() -> Load:
    command: Command = [*ISOLATED, sys.executable, "-B", __file__, "--inside", *fetch_restate()]
    with tempfile.TemporaryDirectory(dir=SAKIA.parents[1]) as folder:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    if done.returncode != 0:
        sys.exit(f"Restate's run failed:\n{done.stderr[-5000:]}")
    return Load(**json.loads(done.stdout))


@contextlib.contextmanager
def cluster_of_one(config: str = "") -> Iterator[Target]:
    with tempfile.TemporaryDirectory(dir=SAKIA.parents[1]) as name:
        folder = Path(name)
        log = folder / "log"
        command: Command = [SAKIA, "cluster", "up", "--nodes", "1", "--listen", "127.0.0.1:0"]
        command = [*command, "--data-dir", folder / "data", "--config", folder / "all.toml"]
        (folder / "all.toml").write_text(config)
        env = os.environ | {"SAKIA_TOKEN": TOKEN, "SAKIA_LOG": "info"}
        ready = re.compile(r"is ready at http://127.0.0.1:(\d+)")
        with log.open("wb") as sink, running(command, env=env, stderr=sink) as pid:
            wait_until(lambda: ready.search(log.read_text()))
            yield Target(int(ready.findall(log.read_text())[0]), pid, folder)


def show(name: str, found: Load) -> None:
    report(name, found.rate, "/s")
    report("  p50", found.p50 / 1000, "ms")
    report("  p99", found.p99 / 1000, "ms")


def main(names: list[str]) -> None:
    peer = restate() if "restate" in names else None
    if peer:
        show("workflows in Restate, in JavaScript", peer)
    for name, target in {"server": 20, "cluster": 8}.items():
        for app, language in (("steps", "C++"), ("steps_js", "JavaScript")) * (name in names):
            with empty_sakia() if name == "server" else cluster_of_one() as sakia:
                sakia.deploy(app)
                ours = measure(sakia, f"/v1/apps/{app}/call", "Sakia-Request-Id")
                ended = sakia.get(f"/v1/apps/{app}")["requests"]
            assert ended["succeeded"] > ours.answers and ended["failed"] == 0, ended
            show(f"workflows on a {name}, in {language}", ours)
            if peer:
                least = target if app == "steps" else None
                report("  against Restate", ours.rate / peer.rate, "x", at_least=least)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        inside_namespace(*sys.argv[2:])
    else:
        main(sys.argv[1:] or ["restate", "server", "cluster"])
