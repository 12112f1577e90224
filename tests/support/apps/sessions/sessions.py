"""Rows that expire, and scans. Replies name their node."""

import json
import time
from pathlib import Path

import sakia

# A node of a test's cluster shows its sandboxes one such file, which has the node's name.
NODE = next((file.name for file in Path("/tmp").glob("sakia-node-*/*")), "")


def answer(ctx, **members):
    ctx.reply(json.dumps({"node": NODE, **members}))


@sakia.function
def put(ctx):
    ttl = ctx.param("ttl")
    ctx.collection(ctx.param("kind")).put(ctx.param("key"), "v", ttl=ttl and float(ttl))
    answer(ctx)


@sakia.function
def keys(ctx):
    answer(ctx, keys=[row.key() for row in ctx.collection(ctx.param("kind")).scan()])


@sakia.function
def keys_once(ctx):
    keys(ctx)


@sakia.function
def keys_in_writer(ctx):
    keys(ctx)


@sakia.function
def take(ctx):
    """Counts a room's keys, and adds one that no other call reads with `get`."""
    rows, room = ctx.collection("strong"), f"{ctx.param('room')}/"
    number = len(rows.scan(room))
    time.sleep(float(ctx.param("nap")))
    rows.put(room + ctx.request_id(), "")
    answer(ctx, number=number)
