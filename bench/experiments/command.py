"""Runs `sakia place` and `sakia simulate` as a user does."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from support import SAKIA

from experiments.instances import Json

# How the latency experiments name their runs, and the options of each.
SIMULATED = {
    "exact 10 s": ["--policy", "exact", "--time-limit", "10s"],
    "exact 0.2 s": ["--policy", "exact", "--time-limit", "200ms"],
    "greedy": ["--policy", "greedy", "--wall-clock"],
    "local": ["--policy", "local"],
    "local, plain routing": ["--policy", "local", "--plain-routing"],
    "cloud-only": ["--policy", "cloud-only"],
    "cloud-data": ["--policy", "cloud-data"],
}


def run(command: str, instance: Json, options: list[str]) -> Json:
    """Its answer, with the whole command's `seconds` and its largest process's `peak_mb`."""
    with tempfile.TemporaryDirectory() as folder:
        file, peak = Path(folder, "instance.json"), Path(folder, "peak")
        file.write_text(json.dumps(instance))
        started = time.perf_counter()
        output = subprocess.check_output(
            ["/usr/bin/time", "-f", "%M", "-o", peak, SAKIA, command, file, "--json", *options]
        )
        seconds = time.perf_counter() - started
        peak_mb = int(peak.read_text()) * 1024 / 1e6
    return {**json.loads(output), "seconds": seconds, "peak_mb": peak_mb}


def place(instance: Json, policy: str, *options: str) -> Json:
    return run("place", instance, ["--policy", policy, *options])


def simulate(instance: Json, name: str, *options: str) -> Json:
    result: Json = run("simulate", instance, [*SIMULATED[name], *options])["runs"][0]
    return result
