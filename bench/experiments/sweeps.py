"""Experiments 1 and 2: each policy's time and quality, as one size of an instance grows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from experiments.command import place
from experiments.instances import Json, Shape, generate

POLICIES = ("exact", "greedy", "local", "cloud-only", "cloud-data")
DIMENSIONS = ("nodes", "functions", "collections")
ALPHAS = (1, 0.01)
TRIES = 2  # If `exact` solves none of a point's first seeds, it is not given the others.


@dataclass(frozen=True)
class Sweep:
    branchings: tuple[int, ...]
    counts: tuple[int, ...]  # Of functions, and of collections.
    seeds: int

    def shapes(self, mix: str, alpha: float) -> list[Shape]:
        base = Shape(mix=mix, alpha=alpha)
        shapes = [replace(base, branching=branching) for branching in self.branchings]
        shapes += [replace(base, functions=count) for count in self.counts]
        shapes += [replace(base, collections=count) for count in self.counts]
        return list(dict.fromkeys(shapes))


def measure(shape: Shape, seeds: int, caps: list[str]) -> Iterator[Json]:
    """A row for each seed and policy. The last three columns are against a proven optimum."""
    solved = 0
    for seed in range(1, seeds + 1):
        instance = generate(shape, seed)
        optimum: Json = {}
        for policy in POLICIES:
            row = {name: getattr(shape, name) for name in (*DIMENSIONS, "mix", "alpha")}
            row |= {"seed": seed, "policy": policy}
            if policy == "exact" and seed > TRIES and not solved:
                yield row | {"status": "not-tried"}
                continue
            # Without an optimum there is nothing to compare the others with.
            if policy not in ("exact", "greedy") and not optimum:
                continue
            result = place(instance, policy, *caps)
            if result.get("status") == "optimal":
                solved += 1
                optimum = result
            figures = ("objective", "mean_ms", "storage_mb")
            row |= {"status": result.get("status", "done"), "gap": result.get("gap", "")}
            row |= {name: result[name] for name in ("seconds", "peak_mb", *figures)}
            if optimum:
                row |= {
                    f"{name}_excess": 100 * (result[name] / optimum[name] - 1) for name in figures
                }
            yield row
