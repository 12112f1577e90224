"""A line is a time in milliseconds, and words that say what is to go wrong with it."""

import os
import time
from itertools import groupby
from pathlib import Path

import sakia

IS_FIXED = False
IS_BROKEN = False


def exists(name):
    return Path(os.environ["FOLDER"], name).exists()


def obey(words):
    if "throw" in words and not IS_FIXED:
        raise ValueError("a bad line")
    if "crash" in words:
        os._exit(3)
    if "hang" in words:
        time.sleep(600)
    if "gate" in words:
        Path(os.environ["FOLDER"], "at-gate").touch()
        while not exists("gate"):
            time.sleep(0.01)


@sakia.function
def ingest(ctx):
    if IS_BROKEN or exists("outage"):
        raise OSError("nothing works")
    times = []
    for line in (line for one in ctx.inputs() for line in one.text().splitlines()):
        words = line.split()
        obey(words)
        if "extra" in words:
            ctx.send("extras", line)
        elif "echo" in words:
            ctx.reply(line + "\n")
        else:
            times.append(int(words[0]))
    for _, window in groupby(times, lambda at: at // 1000):
        all_of_it = list(window)
        ctx.send("events", " ".join(map(str, all_of_it)), event_time=all_of_it[-1])


@sakia.function
def extra(ctx):
    at, *words = ctx.input().text().split()
    if "fails" in words:
        raise ValueError("a bad extra")
    ctx.send("events", at, event_time=int(at))


@sakia.function
def report(ctx):
    while exists("slow"):
        time.sleep(0.01)
    times = sorted(int(at) for one in ctx.inputs() for at in one.text().split())
    ctx.reply("".join(f"{at}\n" for at in times))
