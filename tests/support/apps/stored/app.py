"""The functions of data-version-2.sql. MOOD was set while that was written."""

import os
import time

import sakia


@sakia.function
def join(ctx):
    ctx.reply(b"".join(part.bytes() for part in ctx.inputs()))


@sakia.function
def recall(ctx):
    ctx.reply(ctx.load("memory", "k"))


@sakia.function
def keep(ctx):
    ctx.reply("again" if ctx.load("memory", "k") else "first time")
    ctx.send("memory", ctx.input(), key="k", persist=True)


@sakia.function
def half(ctx):
    ctx.send("pair", ctx.input(), key="a", persist=True)


@sakia.function
def event(ctx):
    if ctx.input().size() == 0:
        time.sleep(60)
    ctx.send("events", ctx.input(), event_time=ctx.input().event_time())


@sakia.function
def moody(ctx):
    if "MOOD" in os.environ:
        raise sakia.Fatal("not now")
    ctx.reply(ctx.input())
