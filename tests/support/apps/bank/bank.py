"""Transfers between accounts. A transfer that runs twice is booked twice: nothing here checks."""

import json

import sakia


@sakia.function
def transfer(ctx):
    books, order = ctx.collection("books"), json.loads(ctx.input().text())
    keys = [f"account/{order[side]}" for side in ("payer", "payee")]
    payer, payee = (json.loads(books.get(key).text()) for key in keys)
    paid = order["amount"] if order["amount"] <= payer["balance"] else 0
    line = f"line/{order['payer']}/{payer['lines']}"
    payer["lines"] += 1
    payer["balance"] -= paid
    payee["balance"] += paid
    for key, value in zip((*keys, line), (payer, payee, order | {"paid": paid}), strict=True):
        books.put(key, json.dumps(value))
    ctx.send("booked", json.dumps({"line": line, "paid": paid}))


@sakia.function
def confirm(ctx):
    """A step of its own, so that a fault can come between the write and the request's end."""
    ctx.reply(ctx.input())
