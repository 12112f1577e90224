"""A list in a strong collection, and notes in an eventual one. Replies name their node."""

import json
import time
from pathlib import Path

import sakia
from sakia import http

# A node of a test's cluster shows its sandboxes one such file, which has the node's name.
NODE = next((file.name for file in Path("/tmp").glob("sakia-node-*/*")), "")


def listed(ctx):
    found = ctx.collection("order").get("all")
    return found.text().split() if found is not None else []


def answer(ctx, **members):
    ctx.reply(json.dumps({"node": NODE, **members}))


@sakia.function
def append(ctx):
    ctx.collection("order").put("all", " ".join([*listed(ctx), ctx.param("tag")]))
    answer(ctx, length=len(listed(ctx)))


@sakia.function
def append_slowly(ctx):
    append(ctx)
    ctx.send("appended", "")


@sakia.function
def append_once(ctx):
    append(ctx)


@sakia.function
def linger(ctx):
    time.sleep(0.05)


@sakia.function
def read(ctx):
    answer(ctx, length=len(listed(ctx)), last=listed(ctx)[-1:])


@sakia.function
def note(ctx):
    notes, key, value = ctx.collection("notes"), ctx.param("key"), ctx.param("value")
    if value is None:
        notes.erase(key)
    else:
        notes.put(key, value)
    answer(ctx)


@sakia.function
def notes(ctx):
    found = {key: ctx.collection("notes").get(key) for key in ctx.param("keys").split()}
    answer(ctx, notes={key: value.text() for key, value in found.items() if value is not None})


@sakia.function
def page(ctx):
    if tag := ctx.input().text():
        http.start(ctx, "append", "", params={"tag": tag})
    found = ctx.collection("notes").get(ctx.param("key"))
    http.respond(ctx, http.Response(200), f"{NODE} {found and found.text()}")
