"""Functions that show what a call brought them."""

import json
import time

import sakia


@sakia.function
def echo(ctx):
    for one in ctx.inputs():
        ctx.reply(one, key=one.key(), group=one.group())


@sakia.function
def show(ctx):
    inputs = [[one.key(), one.group(), one.text()] for one in ctx.inputs()]
    ctx.reply(json.dumps({"inputs": inputs, "p": ctx.param("p")}))


@sakia.function
def fill(ctx):
    ctx.reply(ctx.create(int(ctx.input().text())))


@sakia.function
def nap(ctx):
    print("napping", flush=True)
    end = time.monotonic() + float(ctx.input().text())
    while time.monotonic() < end and not ctx.cancelled():
        time.sleep(0.005)
    ctx.reply("rested")


@sakia.function
def fail(ctx):
    raise ValueError(ctx.input().text())


@sakia.function
def ask(ctx):
    """Leaves the request to wait for an outsider's answer."""
    ctx.send("answers", "", key="question")
