"""A hop between Python functions, each of which reads 1 KiB and sends a new object of that size.

It is compared with Ray, which micromamba fetches from conda-forge, unless RAY_PYTHON names an
interpreter that has it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ROOT, SAKIA, Command, median_of, report, seconds

HOPS = 200_000
RUNS = 5
RAY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sakia-dev/ray"
# Ray looks for outside addresses, so it gets loopback alone; and its processes end with it.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"', "sh"),
]


def chain(hops: int) -> Command:
    return [SAKIA, "run", ROOT / "bench/apps/python_chain", "--text", str(hops)]


def find_ray() -> str | Path | None:
    if python := os.environ.get("RAY_PYTHON"):
        return python
    if not RAY.exists() and shutil.which("micromamba"):
        create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", str(RAY), "ray-core", "python=3.11"])
    return RAY / "bin/python" if (RAY / "bin/ray").exists() else None


def compare_with_ray(hop_seconds: float) -> None:
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode != 0:
        print("not compared with Ray: that needs unshare, ip and user namespaces")
        return
    if not (python := find_ray()):
        print("not compared with Ray: put micromamba on PATH, or set RAY_PYTHON")
        return
    with tempfile.TemporaryDirectory() as folder:
        command: Command = [*ISOLATED, python, ROOT / "bench/apps/ray_chain/chain.py", folder]
        env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    if done.returncode != 0:
        sys.exit(f"Ray failed:\n{done.stderr}")
    tasks, graph = map(float, done.stdout.splitlines()[-1].split())
    report("hop between Ray's tasks", tasks * 1e6, "us")
    report("  Sakia's rate of hops against that", tasks / hop_seconds, "x", at_least=250)
    report("hop in one actor of a Ray compiled graph", graph * 1e6, "us")
    report("  Sakia's rate of hops against that", graph / hop_seconds, "x", at_least=1)


def main() -> None:
    # The chain replies with the nanoseconds from its first function to its last.
    hop = median_of(RUNS, lambda: int(subprocess.check_output(chain(HOPS))) / HOPS)
    report("hop between Python functions", hop / 1000, "us", at_most=14)
    whole = median_of(RUNS, lambda: seconds(chain(0)))
    report("sakia run of a Python app, whole command", whole * 1000, "ms")
    compare_with_ray(hop / 1e9)


if __name__ == "__main__":
    main()
