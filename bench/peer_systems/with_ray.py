"""Ray's tasks, which pass references on unresolved, and its compiled graphs, made once."""

from pathlib import Path
from typing import Any

import numpy as np
import ray
import work
from ray.dag import InputNode
from work import BURST, HAND_OVERS, HOPS, LARGE_SIZE, SMALL, WIDTH, Cases, require


def start() -> None:
    ray.init(include_dashboard=False, log_to_driver=False, _temp_dir=str(Path.cwd()))


def tasks() -> Cases:
    start()
    echo, hop, look, gather = map(ray.remote, (work.echo, work.hop, work.look, work.gather))
    # Workers map a NumPy array from the object store.
    large = ray.put(np.ones(LARGE_SIZE, np.uint8))

    def chain() -> None:
        last = SMALL
        for _ in range(HOPS):
            last = hop.remote(last)
        require(ray.get(last) == SMALL)

    def fan() -> None:
        first = echo.remote("ping")
        require(ray.get(gather.remote(*(echo.remote(first) for _ in range(WIDTH)))) == WIDTH)

    def hand_over() -> None:
        last = None
        for _ in range(HAND_OVERS):
            last = look.remote(large, last)
        require(ray.get(last) == 1)

    def burst() -> None:
        require(ray.get([echo.remote("ping") for _ in range(BURST)]) == ["ping"] * BURST)

    def call() -> None:
        require(ray.get(echo.remote("ping")) == "ping")

    return {"call": call, "hop": chain, "fan": fan, "large": hand_over, "burst": burst}


class Worker:
    def echo(self, value: object) -> object:
        return value

    def hop(self, before: bytes) -> bytes:
        return work.hop(before)

    def gather(self, *parts: object) -> int:
        return len(parts)


def graphs(case: str) -> Cases:
    """One at a time, since the actors of a graph poll."""
    start()
    count = 2 if case in ("far_hop", "fan") else 1
    actors = [ray.remote(Worker).remote() for _ in range(count)]
    given: Any = SMALL if "hop" in case else "ping"
    with InputNode() as node:
        if "hop" in case:
            for number in range(HOPS):
                node = actors[number % count].hop.bind(node)
        else:
            node = actors[0].echo.bind(node)
        if case == "fan":
            node = actors[0].gather.bind(*(actors[n % count].echo.bind(node) for n in range(WIDTH)))
    graph = node.experimental_compile()

    def once() -> None:
        require(ray.get(graph.execute(given)) == (WIDTH if case == "fan" else given))

    def burst() -> None:
        in_flight = 10  # Its default limit.
        for _ in range(BURST // in_flight):
            for result in [graph.execute(given) for _ in range(in_flight)]:
                require(ray.get(result) == given)

    return {case: burst if case == "burst" else once}
