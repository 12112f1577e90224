"""Each hop makes a new object in the store, whose key counts the hops that are left."""

import time

import sakia

FILLING = bytes(1024)


def hop(ctx: sakia.Context, bucket: str) -> None:
    before = ctx.input()
    left = int(before.key())
    if left == 0:
        ctx.reply(str(time.monotonic_ns() - int(before.group())))
        return
    out = ctx.create(len(FILLING))
    out.bytes()[:] = before.bytes()
    ctx.send(bucket, out, key=str(left - 1), group=before.group())


@sakia.function
def start(ctx: sakia.Context) -> None:
    ctx.send("pings", FILLING, key=ctx.input().text(), group=str(time.monotonic_ns()))


@sakia.function
def ping(ctx: sakia.Context) -> None:
    hop(ctx, "pongs")


@sakia.function
def pong(ctx: sakia.Context) -> None:
    hop(ctx, "pings")
