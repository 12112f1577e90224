import time
from pathlib import Path

import sakia


@sakia.function
def ingest(ctx):
    """Each word is an event time. With the word "flaky", the first attempt fails."""
    words = ctx.input().text().split()
    if "flaky" in words and ctx.attempt() == 1:
        raise OSError("the first attempt fails")
    while (gate := ctx.param("gate")) and not Path(gate).exists():
        time.sleep(0.01)
    for word in filter(str.isdigit, words):
        ctx.send("events", word, event_time=int(word))


@sakia.function
def count(ctx):
    ctx.reply(" ".join(event.text() for event in ctx.inputs()) + "\n")


@sakia.function
def echo(ctx):
    for item in ctx.inputs():
        ctx.reply(item)


@sakia.function
def ask(ctx):
    ctx.send("review", "", key="order")
