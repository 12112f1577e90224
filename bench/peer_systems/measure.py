"""Times one system, in a process namespace that has nothing else, and prints a line of JSON.

Its arguments are "ray", "dask", "graph" and a case, or the path of bench/peers.cpp's program and
its argument.
"""

import contextlib
import functools
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from work import BURST, HAND_OVERS, HOPS, Cases

SECONDS = 2.0
LEAST_RUNS = 5
PAUSE = 0.02  # Of idling before a run.
# Of what is reported, in one run.
STEPS = {"hop": HOPS, "far_hop": HOPS, "large": HAND_OVERS, "burst": BURST, "futex": 2}

Sampler = Callable[[float, float], list[float]]


def cpu_seconds() -> float:
    nanoseconds = 0
    for file in Path("/proc").glob("[0-9]*/task/*/schedstat"):
        with contextlib.suppress(OSError):
            nanoseconds += int(file.read_text().split()[0])
    return nanoseconds / 1e9


def sample(run: Callable[[], None], seconds: float, pause: float) -> list[float]:
    samples: list[float] = []
    end = time.monotonic() + seconds
    while not samples or time.monotonic() < end:
        if pause:
            time.sleep(pause)
        begun = time.perf_counter()
        run()
        samples.append(time.perf_counter() - begun)
    return samples


def samplers_of(system: str, *more: str) -> dict[str, Sampler]:
    cases: Cases
    if system == "dask":
        import with_dask

        cases = with_dask.cases()
    elif system in ("ray", "graph"):
        import with_ray

        cases = with_ray.graphs(*more) if more else with_ray.tasks()
    else:
        pipe = subprocess.PIPE
        program = subprocess.Popen([system, *more], stdin=pipe, stdout=pipe, text=True)

        def ask(case: str, seconds: float, pause: float) -> list[float]:
            assert program.stdin and program.stdout
            print(case, seconds, pause, file=program.stdin, flush=True)
            return list(map(float, program.stdout.readline().split())) or sys.exit("it has ended")

        floors = more == ("floors",)
        names = "futex tcp memcpy" if floors else "call hop far_hop fan large burst"
        return {case: functools.partial(ask, case) for case in names.split()}
    return {case: functools.partial(sample, run) for case, run in cases.items()}


def figures_of(sampler: Sampler, steps: int, pause: float) -> dict[str, float]:
    begun, cpu = time.monotonic(), cpu_seconds()
    samples = sampler(SECONDS, pause)
    while len(samples) < LEAST_RUNS:
        samples += sampler(0, pause)
    cores = (cpu_seconds() - cpu) / (time.monotonic() - begun)
    samples.sort()
    p50, p99 = (samples[math.ceil(part * len(samples)) - 1] / steps for part in (0.5, 0.99))
    return {"p50": p50, "p99": p99, "cores": cores, "runs": len(samples)}


def main() -> None:
    results = {}
    for case, sampler in samplers_of(*sys.argv[1:]).items():
        sampler(SECONDS / 2, 0)  # Workers start.
        steps = STEPS.get(case, 1)
        results[case] = [figures_of(sampler, steps, pause) for pause in (0, PAUSE)]
    print("\n" + json.dumps(results), flush=True)
    os._exit(0)  # The namespace ends with it, and with that all the rest.


if __name__ == "__main__":
    main()
