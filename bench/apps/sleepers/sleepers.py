import asyncio

import sakia


@sakia.function
def spread(ctx: sakia.Context) -> None:
    count = int(ctx.input().text())
    for number in range(count):
        ctx.send("numbers", str(number))
    ctx.expect("waited", count)


@sakia.function
async def wait(ctx: sakia.Context) -> None:
    await asyncio.sleep(1)
    ctx.send("waited", ctx.input())


@sakia.function
def total(ctx: sakia.Context) -> None:
    ctx.reply(str(sum(int(each.text()) for each in ctx.inputs())))
