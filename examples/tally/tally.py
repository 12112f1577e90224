import sakia


@sakia.function
def submit(ctx: sakia.Context) -> None:
    for number in ctx.inputs():
        ctx.send("numbers", number)


@sakia.function
def report(ctx: sakia.Context) -> None:
    ctx.reply(f"{ctx.input().text()}\n")
