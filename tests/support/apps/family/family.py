"""Parents and children that tests steer with JSON."""

import json
import os
import signal
import time
from pathlib import Path

import sakia


@sakia.function
def fib(ctx):
    n = int(ctx.input().text())
    if n < 2:
        ctx.reply(str(n))
    else:
        ctx.call("fib", str(n - 1), reply_to="parts")
        ctx.call("fib", str(n - 2), reply_to="parts")


@sakia.function
def add(ctx):
    ctx.reply(str(sum(int(part.text()) for part in ctx.inputs())))


def count(ctx, name):
    counts = ctx.collection("counts")
    before = counts.get(name)
    counts.put(name, str(int(before.text()) + 1 if before else 1))


def await_gate(ctx, gate):
    with Path(f"{gate}.starts").open("a") as starts:
        starts.write(ctx.request_id() + "\n")
    while not Path(gate).exists() and not ctx.cancelled():
        time.sleep(0.01)


@sakia.function
def parent(ctx):
    """Makes the `calls`: each has `ctx.call`'s options, an `entry`, and the rest for the child."""
    plan = json.loads(ctx.input().text())
    time.sleep(plan.get("sleep", 0))
    for call in plan["calls"]:
        names = ("app", "reply_to", "key", "group", "on_failure")
        options = {name: call[name] for name in names if name in call}
        ctx.call(call.get("entry", "child"), json.dumps(call), **options)
    if "count" in plan:
        count(ctx, plan["count"])
    if plan.get("crash") and ctx.attempt() == 1:
        os.kill(os.getpid(), signal.SIGKILL)


@sakia.function
def child(ctx):
    plan = json.loads(ctx.input().text())
    if "gate" in plan:
        await_gate(ctx, plan["gate"])
    if "fail" in plan and not Path(plan.get("unless", "/absent")).exists():
        raise sakia.Fatal(plan["fail"])
    if "count" in plan:
        count(ctx, plan["count"])
    for key, text in plan.get("replies", {"": "1"}).items():
        ctx.reply(text * plan.get("times", 1), key=key)


@sakia.function
def read(ctx):
    found = ctx.collection("counts").get(json.loads(ctx.input().text())["name"])
    ctx.reply(found or "0")


@sakia.function
def show(ctx):
    one = ctx.input()
    ctx.reply(f"{one.key()}/{one.group()}={one.text()};", key=one.key())


@sakia.function
def winner(ctx):
    ctx.reply(ctx.input())


@sakia.function
def deeper(ctx):
    ctx.call("deeper", "", reply_to="results")


@sakia.function
def talk(ctx):
    """Publishes `before`, waits at the `gate`, and publishes `after`. It may `crash` once."""
    plan = json.loads(ctx.input().text())
    for text in plan.get("before", []):
        ctx.publish(text.encode("latin-1") * plan.get("times", 1))
    if plan.get("crash") and ctx.attempt() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if "gate" in plan:
        await_gate(ctx, plan["gate"])
    for text in plan.get("after", []):
        ctx.publish(text)
    ctx.reply("done\n")
