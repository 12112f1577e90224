"""The chain of python_chain in Ray. Prints the seconds that a hop between tasks takes, and those of
a hop within one actor of a compiled graph. bench/python_hops.py runs it."""

import statistics
import sys
import time
from collections.abc import Callable

import ray
from ray.dag import InputNode

FILLING = bytes(1024)
HOPS = 200
RUNS = 9


def hop(before: bytes) -> bytes:
    return bytes(memoryview(before))


class Hopper:
    def hop(self, before: bytes) -> bytes:
        return hop(before)


def seconds_per_hop(start_chain: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        assert ray.get(start_chain()) == FILLING
        return (time.perf_counter() - started) / HOPS

    once()  # Workers start.
    return statistics.median(once() for _ in range(RUNS))


def main() -> None:
    ray.init(include_dashboard=False, log_to_driver=False, _temp_dir=sys.argv[1])
    task = ray.remote(hop)

    def start_tasks() -> object:
        last = FILLING
        for _ in range(HOPS):
            last = task.remote(last)
        return last

    tasks = seconds_per_hop(start_tasks)

    actor = ray.remote(Hopper).remote()
    with InputNode() as node:
        for _ in range(HOPS):
            node = actor.hop.bind(node)
    graph = node.experimental_compile()
    print(tasks, seconds_per_hop(lambda: graph.execute(FILLING)))
    ray.shutdown()


if __name__ == "__main__":
    main()
