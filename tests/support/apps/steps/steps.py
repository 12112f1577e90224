"""Long and wide requests, whose results show a step that is lost or counts twice.

The parameters are `steps`, `held` and `folder`. Step N waits for as long as the file N.closed is
in that folder, and fails while N.broken is.
"""

import time
from pathlib import Path

import sakia


def take_step(ctx, before):
    """Sends a mark with its number and the count of steps so far, which it returns."""
    number = int(ctx.input().text())
    gate = Path(ctx.param("folder"), str(number))
    while gate.with_suffix(".closed").exists():
        gate.with_suffix(".reached").touch()
        time.sleep(0.01)
    if gate.with_suffix(".broken").exists():
        raise sakia.Fatal(f"step {number} is broken")
    count = 1 + (0 if before is None else int(before.text()))
    # Some are too large for a row.
    ctx.send("marks", f"{number}={count}".ljust(300 * (number % 5 == 0)), key=f"{number:06}")
    return str(count)


@sakia.function
def chain(ctx):
    for number in range(int(ctx.param("held"))):
        ctx.send("marks", f"h{number}", key=f"h{number:06}")
    ctx.send("steps", "1")


@sakia.function
def step(ctx):
    # A request that writes to a strong collection would stay on its coordinator.
    count = take_step(ctx, ctx.load("counts", ctx.param("folder")))
    ctx.send("counts", count, key=ctx.param("folder"), persist=True)
    number = int(ctx.input().text())
    if number < int(ctx.param("steps")):
        ctx.send("steps", str(number + 1))


@sakia.function
def fan(ctx):
    for number in range(int(ctx.param("steps"))):
        ctx.send("bills", str(number + 1))


@sakia.function
def pay(ctx):
    counts = ctx.collection("counts")
    counts.put(ctx.param("folder"), take_step(ctx, counts.get(ctx.param("folder"))))


@sakia.function
def gather(ctx):
    ctx.reply(" ".join(mark.text().strip() for mark in ctx.inputs()))


@sakia.function
def peek(ctx):
    counts = ctx.collection("counts")
    counts.put("peeked", "yes")
    ctx.reply(counts.get(ctx.param("folder")).text())
