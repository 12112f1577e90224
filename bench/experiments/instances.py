"""Random instances on trees of three levels. docs/placement.md lists these parameters."""

import math
import random
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

MIXES = ("eventual", "strong", "mixed")


@dataclass(frozen=True)
class Shape:
    branching: int = 3
    functions: int = 10
    collections: int = 10
    mix: str = "mixed"
    alpha: float = 0.01
    clients_per_node: int = 2

    @property
    def nodes(self) -> int:
        return 1 + self.branching + self.branching**2


def log_uniform(dice: random.Random, low: float, high: float) -> float:
    return math.exp(dice.uniform(math.log(low), math.log(high)))


def make_tiers(dice: random.Random, branching: int) -> tuple[list[Json], list[Json]]:
    fogs = [
        {
            "name": f"fog{i}",
            "parent": "cloud",
            "speed": dice.uniform(1.5, 2.5),
            "storage_mb": dice.uniform(200, 600),
            "latency_ms": dice.uniform(15, 25),
            "bandwidth_mb_s": dice.uniform(50, 125),
        }
        for i in range(branching)
    ]
    edges = [
        {
            "name": f"edge{i}",
            "parent": f"fog{i // branching}",
            "speed": dice.uniform(0.75, 1.25),
            "storage_mb": dice.uniform(50, 150),
            "latency_ms": dice.uniform(3, 7),
            "bandwidth_mb_s": dice.uniform(12.5, 50),
        }
        for i in range(branching**2)
    ]
    return fogs, edges


def make_function(dice: random.Random, name: str, collections: list[Json]) -> Json:
    picked = dice.sample(collections, min(dice.randint(1, 3), len(collections)))
    strong = [one["name"] for one in picked if one["consistency"] == "strong"]
    used = strong[:1] + [one["name"] for one in picked if one["consistency"] == "eventual"]
    written = 1 if dice.random() < 0.3 else 0
    return {
        "name": name,
        "time_ms": dice.uniform(2, 20),
        "reads": used[written:],
        "writes": used[:written],
    }


def generate(shape: Shape, seed: int) -> Json:
    dice = random.Random(seed)
    fogs, edges = make_tiers(dice, shape.branching)
    kinds = ("strong", "eventual") if shape.mix == "mixed" else (shape.mix,)
    collections = [
        {"name": f"c{i}", "size_mb": log_uniform(dice, 1, 50), "consistency": kinds[i % len(kinds)]}
        for i in range(shape.collections)
    ]
    functions = [make_function(dice, f"f{i}", collections) for i in range(shape.functions)]
    demand = [
        {
            "function": f"f{i % shape.functions}",
            "node": dice.choice(edges if dice.random() < 0.9 else fogs)["name"],
            "rate": log_uniform(dice, 0.01, 0.2),
        }
        for i in range(shape.clients_per_node * max(shape.nodes, shape.functions))
    ]
    return {
        "alpha": shape.alpha,
        "nodes": [{"name": "cloud", "speed": 4}, *fogs, *edges],
        "collections": collections,
        "functions": functions,
        "demand": demand,
    }
