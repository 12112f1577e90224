"""A JavaScript route that awaits 50 ms, on 500 connections, beside workerd. Both have defaults.

npm fetches workerd, unless WORKERD names the program. It has no network but one socket.
"""

import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from edge import rounds
from peers import ISOLATED, PEERS
from support import ROOT, report

from server import Target, empty_sakia

CONNECTIONS = 500
CONFIG = """
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [(name = "main", worker = (
    modules = [
      (name = "main.js",
       esModule = "import { serve } from './waiting.js'; export default { fetch: serve };"),
      (name = "waiting.js", esModule = embed "waiting.js"),
    ],
    compatibilityDate = "2025-01-01",
  ))],
  sockets = [(name = "http", http = (), service = "main")],
);
"""


def find_workerd() -> str:
    folder = PEERS.with_name("workerd")
    program = "node_modules/@cloudflare/workerd-*/bin/workerd"
    if not any(folder.glob(program)):
        install = ["npm", "install", "--silent", "--ignore-scripts", "workerd"]
        subprocess.run([*install, "--prefix", str(folder)], check=True)
    return str(next(folder.glob(program)))


@contextlib.contextmanager
def workerd() -> Iterator[Target]:
    program = os.environ.get("WORKERD") or find_workerd()
    with tempfile.TemporaryDirectory() as name, socket.socket() as listener:
        folder = Path(name)
        shutil.copy(ROOT / "bench/apps/waiting/waiting.js", folder)
        (folder / "config.capnp").write_text(CONFIG)
        listener.bind(("127.0.0.1", 0))
        listener.listen(socket.SOMAXCONN)
        descriptor = listener.fileno()
        command = [*ISOLATED, program, "serve", "config.capnp", f"--socket-fd=http={descriptor}"]
        with subprocess.Popen(command, cwd=folder, pass_fds=[descriptor]) as process:
            try:
                yield Target(listener.getsockname()[1], process.pid, folder)
            finally:
                process.kill()


def main() -> None:
    with empty_sakia() as server, workerd() as peer:
        server.deploy("waiting")
        for target in (server.edge(), peer):
            assert target.request("GET", "/x") == (200, b"Hello, /x")
            target.wrk("/x", CONNECTIONS, 10, is_call=False)  # Until V8 has compiled it.
        ours, its = rounds(CONNECTIONS, (server.edge(), "/x"), (peer, "/x"))
    for name, loads in (("a route that awaits 50 ms, 500 connections", ours), ("  workerd", its)):
        report(name, statistics.median(load.rate for load in loads), "/s")
        report("    p99", statistics.median(load.p99 for load in loads) / 1000, "ms")
    ratio = statistics.median(a.rate / b.rate for a, b in zip(ours, its, strict=True))
    report("  against workerd", ratio, "x", at_least=0.9)


if __name__ == "__main__":
    main()
