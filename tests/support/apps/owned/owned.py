"""Work whose effects show if it is lost or done twice."""

import fcntl
import time
from pathlib import Path

import sakia

VERSION = "first"


@sakia.function
def take(ctx):
    name = ctx.input().text()
    before = ctx.load("seen", name)
    ctx.send("seen", (before.text() if before is not None else "") + "+", key=name, persist=True)
    ctx.send("batch", f"batch:{name}")
    ctx.send("window", f"window:{name}")
    ctx.send("taken", name)


@sakia.function
def answer(ctx):
    time.sleep(0.02)
    ctx.reply(ctx.input().text() + ctx.load("seen", ctx.input().text()).text())


@sakia.function
def gather(ctx):
    ctx.reply(" ".join(event.text() for event in ctx.inputs()))


@sakia.function
def version(ctx):
    ctx.reply(VERSION)


def wait_at_gate(ctx):
    """Its input is a PATH. Notes its start in PATH.starts, and returns once PATH is there."""
    gate = Path(ctx.input().text())
    with gate.with_suffix(".starts").open("a") as starts:
        starts.write(f"{ctx.invocation_id()}\n")
    while not gate.exists():
        time.sleep(0.01)


@sakia.function
def hold(ctx):
    wait_at_gate(ctx)
    ctx.reply(VERSION)


@sakia.function
def recall(ctx):
    wait_at_gate(ctx)
    ctx.reply(ctx.load("seen", "x0"))


@sakia.function
def charge(ctx):
    """As `hold`, but it fails if it finds another attempt of itself alive."""
    with Path(ctx.input().text()).with_name("lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise sakia.Fatal("it ran beside another attempt") from None
        wait_at_gate(ctx)
