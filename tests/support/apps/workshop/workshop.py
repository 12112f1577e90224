"""Functions for the tests of all three clients."""

import time
from pathlib import Path

import sakia


@sakia.function
def mirror(ctx):
    for one in ctx.inputs():
        ctx.reply(one, key=one.key(), group=one.group(), event_time=one.event_time())


@sakia.function
def param(ctx):
    value = ctx.param(ctx.input().text())
    ctx.reply("unset" if value is None else value)


@sakia.function
def name(ctx):
    ctx.reply(ctx.request_id())


@sakia.function
def fill(ctx):
    for _ in range(int(ctx.input().text())):
        ctx.reply(b"x" * 2**20)


@sakia.function
def chatter(ctx):
    print(ctx.input().text())


@sakia.function
def fail(ctx):
    raise ValueError(ctx.input().text())


@sakia.function
def linger(ctx):
    raise ValueError("not yet")


@sakia.function
def stumble(ctx):
    """Fails while the file that its input names is missing."""
    ctx.reply(Path(ctx.input().text()).read_text())


@sakia.function
def block(ctx):
    """Waits for the file that its input names."""
    while not Path(ctx.input().text()).exists() and not ctx.cancelled():
        time.sleep(0.01)
    ctx.reply("released")


@sakia.function
def gather(ctx):
    ctx.send("batch", ctx.input())


@sakia.function
def record(ctx):
    for one in ctx.inputs():
        Path(one.text()).touch()


@sakia.function
def order(ctx):
    ctx.send("parts", ctx.input(), key="order")


@sakia.function
def ship(ctx):
    ctx.reply(" ".join(one.text() for one in ctx.inputs()))


@sakia.function
def note(ctx):
    ctx.reply(f"{ctx.input().key()}/{ctx.input().group()}/{ctx.input().text()}")
