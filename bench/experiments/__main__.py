"""Runs the four placement experiments, and writes their figures as CSV and their plots as SVG."""

import argparse
import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from support import ROOT

from experiments import plots
from experiments.command import SIMULATED, simulate
from experiments.instances import MIXES, Json, Shape, generate
from experiments.sweeps import ALPHAS, POLICIES, Sweep, measure


@dataclass(frozen=True)
class Size:
    sweep: Sweep
    time_limit: str
    simulated: Shape


SIZES = {
    "quick": Size(Sweep((3, 10), (10, 100), seeds=2), "1s", Shape(3, 10, 10)),
    "full": Size(
        Sweep((3, 10, 32, 100), (10, 100, 1000, 10000), seeds=10), "5s", Shape(10, 100, 100)
    ),
}


def sweep_rows(sweep: Sweep, caps: list[str]) -> Iterator[Json]:
    for mix in MIXES:
        for alpha in ALPHAS:
            for shape in sweep.shapes(mix, alpha):
                print(f"{shape.nodes} nodes: {shape}", flush=True)
                yield from measure(shape, sweep.seeds, caps)


def latency_rows(shape: Shape, seeds: int, options: list[str]) -> Iterator[Json]:
    for seed in range(1, seeds + 1):
        for name in SIMULATED:
            run = simulate(generate(shape, seed), name, "--seed", str(seed), *options)
            print(
                f"{name:<22} {run['mean_ms']:8.2f} ms, {run['rounds']} rounds", *options, flush=True
            )
            yield from ({"policy": name, "seed": seed, **point} for point in run["timeline"])


def write(file: Path, rows: Iterable[Json]) -> list[plots.Row]:
    """Gives them as the file has them."""
    rows = list(rows)
    with file.open("w", newline="") as sink:
        writer = csv.DictWriter(sink, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    with file.open(newline="") as source:
        return list(csv.DictReader(source))


def main() -> None:
    parts = ("sweeps", "static", "mobile")
    parser = argparse.ArgumentParser(prog="./dev.sh experiments", description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--only", choices=parts, action="append", help="repeatable")
    parser.add_argument("--out", type=Path, default=ROOT / "build/experiments", metavar="DIR")
    parser.add_argument("--time-limit", metavar="DURATION", help="for exact in the sweeps")
    parser.add_argument("--memory-limit", metavar="SIZE", default="2GiB", help="the same")
    parser.add_argument("--latency-seeds", type=int, default=1, metavar="N")
    given = parser.parse_args()
    size, out = SIZES[given.size], given.out
    out.mkdir(parents=True, exist_ok=True)

    for part in given.only or parts:
        if part == "sweeps":
            caps = [
                "--time-limit",
                given.time_limit or size.time_limit,
                "--memory-limit",
                given.memory_limit,
            ]
            rows = write(out / "sweeps.csv", sweep_rows(size.sweep, caps))
            plots.draw_sweep(rows, out / "solve-time.svg", POLICIES[:2], "seconds", "seconds")
            for name, column in (
                ("objective", "objective"),
                ("latency", "mean_ms"),
                ("storage", "storage_mb"),
            ):
                label = f"{name} over the optimum's, %"
                plots.draw_sweep(rows, out / f"{name}.svg", POLICIES[1:], f"{column}_excess", label)
        else:
            options = ["--mobile"] if part == "mobile" else []
            rows = write(
                out / f"{part}.csv", latency_rows(size.simulated, given.latency_seeds, options)
            )
            plots.draw_latency(rows, out / f"{part}.svg")
    print(f"wrote {out}")


if __name__ == "__main__":
    main()
