"""Functions for nodes with one executor each, which cannot end unless they run on several.

`scatter` starts six of `work`. Each leaves its node's name in the folder `meet`, waits until
`nodes` names are there, and sends an object with its number as the key to the bucket `to`.
"""

import os
import time
import zlib
from pathlib import Path

import sakia

PARTS = 6
# A node of a test's cluster shows its sandboxes one such file, which has the node's name.
NODE = next((file.name for file in Path("/tmp").glob("sakia-node-*/*")), "")


def number(ctx, name, default=0):
    return int(ctx.param(name) or default)


def pattern(key, size):
    return (f"{key}:abcdefghijk".encode() * (size // 12 + 1))[:size]


def wait_for(ctx, condition):
    while not condition() and not ctx.cancelled():
        time.sleep(0.005)


@sakia.function
def scatter(ctx):
    ctx.send("table", pattern("table", number(ctx, "table")), key="table")
    if ctx.param("to") == "dynamic_join":
        ctx.expect("dynamic_join", PARTS)
    for part in range(PARTS):
        ctx.send("parts", "", key=str(part))


@sakia.function
def work(ctx):
    key, meet = ctx.input().key(), Path(ctx.param("meet"))
    if ctx.get("table", "table").bytes() != pattern("table", number(ctx, "table")):
        raise sakia.Fatal("the table is damaged")
    (meet / NODE).touch()
    wait_for(ctx, lambda: len(list(meet.iterdir())) >= number(ctx, "nodes"))
    if gate := ctx.param("gate"):
        wait_for(ctx, Path(gate).exists)
    if ctx.attempt() <= number(ctx, "crashes"):
        os._exit(1)
    if ctx.param("fatal_on") == NODE:
        raise sakia.Fatal(f"no luck on {NODE}")
    if recall := ctx.param("recall"):
        remembered = ctx.load("memory", recall)
        ctx.reply(f"{NODE} {zlib.crc32(remembered.bytes()) if remembered else None}\n")
        return
    group = "odd" if int(key) % 2 else "even"
    to = ctx.param("to")
    ctx.send(to, pattern(key, number(ctx, "size")), key=key, group=group, persist=to == "memory")


@sakia.function
def collect(ctx):
    """A line with the keys of its inputs."""
    for one in ctx.inputs():
        if one.bytes() != pattern(one.key(), one.size()):
            raise sakia.Fatal(f"the object {one.key()} is damaged")
    keys = " ".join(one.key() for one in ctx.inputs())
    ctx.reply(f"{keys} ({sum(one.size() for one in ctx.inputs())})\n", key=keys)


@sakia.function
def stumble(ctx):
    ctx.reply(Path(ctx.param("needs")).read_text() + ctx.input().key(), key=ctx.input().key())


@sakia.function
def remember(ctx):
    ctx.send("memory", ctx.input(), key="it", persist=True)


@sakia.function
def fill(ctx):
    for part in range(PARTS):
        ctx.send(
            "dynamic_group", pattern(part, number(ctx, "size")), key=str(part), group=str(part)
        )
