"""Requests that know nothing of each other, so that any shard may run them."""

import time
from pathlib import Path

import sakia

LABEL = "one"


@sakia.function
def echo(ctx):
    ctx.reply(f"{LABEL}:{ctx.input().text()}")


@sakia.function
def ask(ctx):
    ctx.publish("asked")
    ctx.send("review", "", key="question")


@sakia.function
def decide(ctx):
    ctx.reply(f"{LABEL}:{ctx.inputs()[1].text()}")


def pass_gate(ctx):
    """Notes each run in `folder`. It waits while `closed` is there, and fails while `broken` is."""
    folder = Path(ctx.param("folder"))
    with (folder / "runs").open("a") as runs:
        runs.write(f"{ctx.input().text()}\n")
    while (folder / "closed").exists():
        time.sleep(0.01)
    if (folder / "broken").exists():
        raise sakia.Fatal("broken")


@sakia.function
def gated(ctx):
    pass_gate(ctx)
    ctx.reply(f"{LABEL}:{ctx.input().text()}")


@sakia.function
def gated_parent(ctx):
    pass_gate(ctx)
    ctx.call("echo", "child", reply_to="results")


@sakia.function
def relay(ctx):
    ctx.reply(ctx.input().text())


@sakia.function
def fib(ctx):
    n = int(ctx.input().text())
    if n < 2:
        ctx.reply(str(n))
    else:
        ctx.call("fib", str(n - 1), reply_to="parts")
        ctx.call("fib", str(n - 2), reply_to="parts")


@sakia.function
def abroad(ctx):
    ctx.call("fib", ctx.input().text(), app="family", reply_to="parts")


@sakia.function
def add(ctx):
    ctx.reply(str(sum(int(part.text()) for part in ctx.inputs())))


@sakia.function
def serve(ctx):
    ctx.reply(LABEL)
