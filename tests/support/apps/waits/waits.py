"""Requests that wait for outsiders and for the clock, and effects that outlive a request."""

import time

import sakia

VERSION = "first"


@sakia.function
def ask(ctx):
    ctx.reply(ctx.input(), key="1")


@sakia.function
def answered(ctx):
    ctx.reply(ctx.input(), key="2")


@sakia.function
def remind(ctx):
    ctx.send("later", str(time.time()), delay=float(ctx.input().text()))


@sakia.function
def reminded(ctx):
    ctx.reply(f"{ctx.input().text()} {time.time()}")


@sakia.function
def emit(ctx):
    ctx.send("events", ctx.input())


@sakia.function
def count(ctx):
    ctx.reply(" ".join([VERSION, *(event.text() for event in ctx.inputs())]))


@sakia.function
def bump(ctx):
    key = ctx.input().text()
    before = ctx.load("counter", key)
    ctx.send("counter", (before.text() if before is not None else "") + "+", key=key, persist=True)
    ctx.send("bumped", key)


@sakia.function
def linger(ctx):
    time.sleep(0.01)
    ctx.reply(ctx.load("counter", ctx.input().text()))
