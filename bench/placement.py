"""The placement policies against the optimum and each other, on the experiments' instances."""

import itertools
import statistics
import sys

from experiments.command import place, run, simulate
from experiments.instances import MIXES, Shape, generate
from support import report

SEEDS = range(1, 11)
median = statistics.median


def over(value: float, best: float) -> float:
    return 100 * (value / best - 1)


def quality() -> None:
    greedy: list[float] = []
    local: dict[str, list[float]] = {mix: [] for mix in MIXES}
    unproven = 0
    sizes = ((3, 10, 10), (3, 100, 100), (10, 10, 10), (10, 100, 100))
    for size, mix, alpha, seed in itertools.product(sizes, MIXES, (1, 0.01), SEEDS):
        instance = generate(Shape(*size, mix, alpha), seed)
        exact = place(instance, "exact", "--time-limit", "3s")
        if exact["status"] != "optimal":
            unproven += 1
            continue
        greedy.append(over(place(instance, "greedy")["objective"], exact["objective"]))
        if alpha == 0.01:
            local[mix].append(over(place(instance, "local")["mean_ms"], exact["mean_ms"]))
    report(
        f"greedy over the optimum, {len(greedy)} instances, p50", median(greedy), "%", at_most=0.5
    )
    report("  p90", statistics.quantiles(greedy, n=10)[-1], "%", at_most=3)
    report("  the worst", max(greedy), "%")
    report("  others, which exact did not solve in 3 s", unproven, "")
    for mix, excess in local.items():
        report(f"local's latency over the optimum's, {mix}, p50", median(excess), "%", at_most=5)
        report("  p90", statistics.quantiles(excess, n=10)[-1], "%")


def scale() -> None:
    runs = [
        place(generate(Shape(100, 100, 100, mix, alpha), 1), "greedy")
        for mix in MIXES
        for alpha in (1, 0.01)
    ]
    report(
        "greedy on 10,101 nodes, the slowest of 6", max(r["seconds"] for r in runs), "s", at_most=2
    )
    report("  the most memory", max(r["peak_mb"] for r in runs), "MB", at_most=500)


def mobility() -> None:
    instance = generate(Shape(10, 100, 100), 1)
    local = simulate(instance, "local", "--mobile")["mean_ms"]
    report("local with moving clients, mean", local, "ms")
    for name in ("exact 10 s", "exact 0.2 s", "greedy", "cloud-only", "cloud-data"):
        other = simulate(instance, name, "--mobile")["mean_ms"]
        report(f"  against {name}", local / other, "x", at_most=1)


def solve_times() -> None:
    def seconds_a_round(*more: str) -> float:
        options = ["--policy", "greedy", "--duration", "20s", *more]
        result = run("simulate", generate(Shape(10, 100, 100), 1), options)["runs"][0]
        return float(result["solve_s"] / result["rounds"])

    ratio = seconds_a_round() / seconds_a_round("--wall-clock")
    report("greedy's counted time in the simulator, against a clock", ratio, "x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, scale, solve_times, mobility)}
    for name in sys.argv[1:] or parts:
        parts[name]()
