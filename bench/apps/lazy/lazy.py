"""Takes 20 ms, and 800 ms more in an executor's first call. Executors retire after 20 calls."""

import functools
import time

import sakia


@functools.cache
def warm_up() -> None:
    time.sleep(0.8)


@sakia.function
def work(ctx: sakia.Context) -> None:
    warm_up()
    time.sleep(0.02)
