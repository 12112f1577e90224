"""A transaction that waits between its read and its write."""

import time

import sakia


@sakia.function
def count(ctx: sakia.Context) -> None:
    key, seconds = ctx.input().text().split()
    counts = ctx.collection("counts")
    found = counts.get(key)
    time.sleep(float(seconds))
    counts.put(key, str(1 if found is None else int(found.text()) + 1))
