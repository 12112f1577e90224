"""An app that sends lines to a sink, for tests of sinks."""

import contextlib
import fcntl
import json
import sqlite3
import textwrap

CODE = """
    import sakia

    @sakia.function
    def take(ctx):
        for word in ctx.input().text().split():
            ctx.send("out", word + "\\n", key=word[:1])

    @sakia.function
    def flood(ctx):
        for _ in range(129):
            ctx.send("out", ctx.input())
"""


def sink_app(top="", **sink):
    """Each word of a call becomes a line. `top` has more of the manifest's first keys."""
    manifest = """
        name = "lines"
        source = "app.py"
        entry = "take"
        functions.take.sends = ["out"]
        functions.flood.sends = ["out"]
    """
    manifest = textwrap.dedent(manifest) + top + "\n"
    if sink:
        keys = {"bucket": "out", "kind": "file"} | sink
        manifest += "[[sinks]]\n"
        manifest += "".join(f"{k} = {json.dumps(v, default=str)}\n" for k, v in keys.items())
    return {"sakia.toml": manifest, "app.py": textwrap.dedent(CODE)}


def drain(server, timeout="60s"):
    return server.request("POST", f"/v1/apps/lines/drain?timeout={timeout}")


def words_of(file):
    return file.read_text().split() if file.exists() else []


@contextlib.contextmanager
def locked(file):
    """Meanwhile no sink can write to that file."""
    with file.open("ab") as opened:
        fcntl.lockf(opened, fcntl.LOCK_EX, 1, 1 << 62)
        yield


@contextlib.contextmanager
def store_blocked(server):
    """Meanwhile that server can store nothing."""
    with contextlib.closing(sqlite3.connect(server.data / "objects.sqlite", timeout=60)) as store:
        store.execute("BEGIN IMMEDIATE")
        yield
