"""Runs the statements that it is given, and replies with `result` or the name of an errno."""

import errno

import sakia

PRELUDE = "import ctypes, mmap, os, socket, subprocess, threading, time\n"


@sakia.function
def evaluate(ctx):
    names = {"ctx": ctx}
    try:
        exec(PRELUDE + ctx.input().text(), names)
    except OSError as error:
        names["result"] = errno.errorcode[error.errno]
    ctx.reply(repr(names.get("result")))
