"""Each entry takes a number of steps. Its request replies with the number of its parts."""

import sakia


@sakia.function
def chain(ctx: sakia.Context) -> None:
    ctx.send("steps", ctx.input())


@sakia.function
def hold(ctx: sakia.Context) -> None:
    for number in range(10 * int(ctx.input().text())):
        ctx.send("parts", "x" * 16, key=str(number))
    ctx.send("steps", ctx.input())


@sakia.function
def step(ctx: sakia.Context) -> None:
    left = int(ctx.input().text()) - 1
    ctx.send("parts", "x" * 16, key=f"step {left}")
    if left > 0:
        ctx.send("steps", str(left))


@sakia.function
def fan(ctx: sakia.Context) -> None:
    for number in range(int(ctx.input().text())):
        ctx.send("bills", str(number))


@sakia.function
def pay(ctx: sakia.Context) -> None:
    ctx.collection("paid").put(ctx.input().text(), "x")
    ctx.send("parts", "x")


@sakia.function
def count(ctx: sakia.Context) -> None:
    ctx.reply(str(len(ctx.inputs())))


@sakia.function
def other(ctx: sakia.Context) -> None:
    ctx.collection("paid").put("other", "x")
