import os
import time
from pathlib import Path

import sakia


def report(ctx, name, *values):
    ctx.reply(" ".join(map(str, [name, ctx.param("window_end"), *values])) + "\n")


@sakia.function
def ingest(ctx):
    """Each word is GROUP@TIME. With no group it only advances, and the group "plain" names a bucket
    that cannot."""
    for word in ctx.input().text().split():
        group, at = word.split("@")
        for bucket in ("events", "totals"):
            if group in ("", "plain"):
                ctx.advance(group or bucket, int(at))
            else:
                ctx.send(bucket, "1", group=group, event_time=int(at))


@sakia.function
def count(ctx):
    """The first window of the group "flaky" fails once. That of "gated" waits for the file GATE."""
    group = ctx.inputs()[0].group()
    if ctx.param("window_start") == "0":
        if group == "flaky" and ctx.attempt() == 1:
            raise OSError("the first attempt fails")
        while group == "gated" and not Path(os.environ["GATE"]).exists():
            time.sleep(0.01)
    ctx.send("counts", str(len(ctx.inputs())))
    report(ctx, "count", group, len(ctx.inputs()))


@sakia.function
def visit(ctx):
    report(ctx, "visit", ctx.inputs()[0].group(), len(ctx.inputs()))


@sakia.function
def total(ctx):
    """Carries each group's running total to the next window, up to 6 s."""
    group, end = ctx.inputs()[0].group(), int(ctx.param("window_end"))
    so_far = sum(int(item.text()) for item in ctx.inputs())
    if end < 6000:
        ctx.send("totals", str(so_far), group=group, event_time=end)
    report(ctx, "total", group, so_far)


@sakia.function
def top(ctx):
    report(ctx, "top", sum(int(item.text()) for item in ctx.inputs()))
