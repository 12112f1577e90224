"""Dask's distributed scheduler, with a process for each core. It gets whole graphs at once."""

import os

import numpy as np
import work
from dask.delayed import delayed
from distributed import Client
from work import BURST, HAND_OVERS, HOPS, LARGE_SIZE, SMALL, WIDTH, Cases, require


def cases() -> Cases:
    cores = len(os.sched_getaffinity(0))
    client = Client(n_workers=cores, threads_per_worker=1, dashboard_address=None)
    large = client.scatter(np.ones(LARGE_SIZE, np.uint8), broadcast=True)
    echo, hop, look, gather = map(delayed, (work.echo, work.hop, work.look, work.gather))

    def chain() -> None:
        last = hop(SMALL)
        for _ in range(HOPS - 1):
            last = hop(last)
        require(last.compute() == SMALL)

    def fan() -> None:
        first = echo("ping")
        require(gather(*(echo(first) for _ in range(WIDTH))).compute() == WIDTH)

    def hand_over() -> None:
        last = look(large, None)
        for _ in range(HAND_OVERS - 1):
            last = look(large, last)
        require(last.compute() == 1)

    def burst() -> None:
        require(client.gather(client.map(work.echo, ["ping"] * BURST, pure=False))[-1] == "ping")

    def call() -> None:
        require(client.submit(work.echo, "ping", pure=False).result() == "ping")

    return {"call": call, "hop": chain, "fan": fan, "large": hand_over, "burst": burst}
