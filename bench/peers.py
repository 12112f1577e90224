"""Sakia, Ray and Dask on the same work, beside the machine's floors.

micromamba fetches the peers from conda-forge, unless PEERS_PYTHON names an interpreter that has
them. It prints the tables of docs/peers.md, and draws build/peers.svg.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ROOT, Command, report

SYSTEMS = ROOT / "bench/peer_systems"
PEERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sakia-dev/peers"
# Ray looks for outside addresses, so each system gets loopback alone; its processes end with it.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"', "sh"),
]
CASES = {
    "call": "Call and result",
    "hop": "Chain hop",
    "far_hop": "Stateful or far hop",
    "fan": "1 ▸ 16 ▸ 1",
    "large": "Hand over 100 MB",
    "burst": "Each of 1,000 calls",
}
FLOORS = {"futex": "A futex wake", "tcp": "A TCP round trip", "memcpy": "memcpy of 100 MB"}

# By case: the figures back to back, and after idling.
Results = dict[str, list[dict[str, float]]]


def install_from_conda(prefix: Path, *packages: str) -> None:
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", str(prefix), *packages], check=True)


def find_peers() -> str | Path:
    if python := os.environ.get("PEERS_PYTHON"):
        return python
    if not (PEERS / "bin/dask").exists():
        if not shutil.which("micromamba"):
            sys.exit("put micromamba on PATH, or set PEERS_PYTHON to a Python with Ray and Dask")
        install_from_conda(PEERS, "ray-core", "distributed", "numpy", "python=3.11")
    return PEERS / "bin/python"


def measure(python: str | Path, *arguments: str | Path) -> Results:
    command: Command = [*ISOLATED, python, "-B", SYSTEMS / "measure.py", *arguments]
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": str(SYSTEMS)}
        env |= {"XDG_DATA_HOME": folder, "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, env=env, cwd=folder, capture_output=True, timeout=900)
    if done.returncode != 0:
        sys.exit(f"{arguments} failed:\n{done.stderr.decode(errors='replace')}")
    results: Results = json.loads(done.stdout.splitlines()[-1])
    return results


def cell(figures: dict[str, float]) -> str:
    scale, unit = (1e3, "ms") if figures["p50"] >= 1e-3 else (1e6, "µs")
    p50, p99 = (f"{float(f'{scale * figures[key]:.2g}'):,g}" for key in ("p50", "p99"))
    return f"{p50} / {p99} {unit} ({figures['cores']:.2g})"


def print_table(columns: list[str], rows: dict[str, list[str]]) -> None:
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def judge(systems: dict[str, Results]) -> None:
    def median(system: str, case: str) -> float:
        return systems[system][case][0]["p50"]

    for ours, case, peer, least in (
        ("C++", "hop", "Ray graph", 20),
        ("C++", "far_hop", "Ray graph", 10),
        ("C++", "fan", "Ray tasks", 500),
        ("C++", "large", "Ray tasks", 200),
        ("C++", "call", "Ray graph", 3),
        ("Python", "hop", "Ray tasks", 250),
        ("Python", "hop", "Ray graph", 1),
    ):
        times = median(peer, case) / median(f"Sakia {ours}", case)
        report(f"{CASES[case]}: {ours} against {peer}", times, "x", at_least=least)


def main() -> None:
    python, program = find_peers(), ROOT / "build/bench/peers"
    floors = measure(sys.executable, program, "floors")
    systems = {
        f"Sakia {code}": measure(sys.executable, program, code) for code in ("C++", "Python")
    }
    systems["Ray graph"] = {}
    for case in CASES.keys() - {"large"}:
        systems["Ray graph"] |= measure(python, "graph", case)
    systems |= {"Ray tasks": measure(python, "ray"), "Dask": measure(python, "dask")}

    modes = ["Back to back", "After idling"]
    print("p50 / p99 (cores in use)")
    for mode, title in enumerate(modes):
        print(f"\n{title}:")
        rows = {
            name: [cell(each[case][mode]) if case in each else "" for each in systems.values()]
            for case, name in CASES.items()
        }
        print_table(list(systems), rows)
    print_table(modes, {name: list(map(cell, floors[case])) for case, name in FLOORS.items()})
    print()
    judge(systems)
    medians = {
        system: {name: results[case][0]["p50"] for case, name in CASES.items() if case in results}
        for system, results in systems.items()
    }
    draw: Command = [sys.executable, SYSTEMS / "chart.py", ROOT / "build/peers.svg"]
    subprocess.run(draw, input=json.dumps(medians).encode(), check=True)


if __name__ == "__main__":
    main()
