"""Takes room in the store and in collections, in each way that an app can."""

import sakia


@sakia.function
def size(ctx):
    ctx.reply(str(ctx.input().size()))


@sakia.function
def count(ctx):
    rows = ctx.collection("rows")
    found = rows.get("count")
    number = str(1 if found is None else int(found.text()) + 1)
    rows.put("count", number)
    ctx.reply(number)


@sakia.function
def grow(ctx):
    ctx.collection("rows").put(ctx.input().text(), bytes(100_000))


@sakia.function
def replace(ctx):
    """Writes a new generation of keys, and erases the one before."""
    rows, generation = ctx.collection("rows"), int(ctx.input().text())
    for number in range(100):
        rows.put(f"{generation}/{number:01000}", "v")
        rows.erase(f"{generation - 1}/{number:01000}")


@sakia.function
def move(ctx):
    """The first and the last account always have the same value."""
    for key in ("a", "z"):
        ctx.collection("accounts").put(key, ctx.input())


@sakia.function
def hold(ctx):
    ctx.send("later", ctx.create(int(ctx.input().text())), delay=float(ctx.param("for") or 600))
