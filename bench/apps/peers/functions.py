"""The functions of bench/peers.cpp, in Python."""

import sakia


@sakia.function
def echo(ctx: sakia.Context) -> None:
    ctx.reply(ctx.input())


@sakia.function
def hop(ctx: sakia.Context) -> None:
    before = ctx.input()
    left, made = int(before.group()), bytes(before.bytes())
    if left == 0:
        ctx.reply(made)
    else:
        ctx.send("next", made, key="k", group=str(left - 1))


@sakia.function
def look(ctx: sakia.Context) -> None:
    large = ctx.input()
    left, last = int(large.group()), large.bytes()[-1]
    if left == 0:
        ctx.reply(bytes([last]))
    else:
        ctx.send("next", large, key="k", group=str(left - 1))


@sakia.function
def spread(ctx: sakia.Context) -> None:
    for _ in range(16):
        ctx.send("parts", ctx.input())


@sakia.function
def part(ctx: sakia.Context) -> None:
    ctx.send("done", ctx.input())


@sakia.function
def gather(ctx: sakia.Context) -> None:
    ctx.reply(str(len(ctx.inputs())))
