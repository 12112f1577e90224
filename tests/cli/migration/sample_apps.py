"""Apps with state of every kind. `fill` stores it, and `check` finds it again after a move.

release-cluster.txt holds what the first release stored for `fill`, so change only `check`.
"""

import hashlib
import json
import textwrap

from edge_support import visit
from support import wait_until

YEAR = "8760h"
# Too long for a key of a B-tree in PostgreSQL, even when compressed.
LONG_KEY = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(90))


def stripes(count):
    """Bytes that a fixture can write briefly, in which a misplaced chunk still shows."""
    return b"".join(bytes([65 + n]) * 100_000 for n in range(count))


SHOP_MANIFEST = """
    name = "shop"
    source = "app.py"
    entry = "sell"
    hosts = ["shop.example"]
    collections.stock.consistency = "strong"
    collections.seen.consistency = "eventual"
    buckets.approval.external = true
    routes = [{path = "/hello", run = "hello"}]
    triggers = [{bucket = "approval", kind = "by_set", keys = ["order", "verdict"], run = "ship"}]

    [functions]
    sell.writes = ["stock", "seen"]
    write.writes = ["stock", "seen"]
    order.sends = ["approval"]
    ship = {}
    picky.reads = ["stock"]
    echo = {}
    keep.sends = ["files"]
    fetch = {}
    tool = {}
"""
SHOP = """
    import subprocess, sakia

    @sakia.function
    def sell(ctx):
        stock = ctx.collection("stock")
        found = stock.get("lamps")
        left = int(found.text() if found else 10) - 1
        stock.put("lamps", str(left))
        ctx.collection("seen").put(ctx.input().text(), "yes")
        ctx.reply(f"{left} left")

    @sakia.function
    def write(ctx):
        rows, key = ctx.collection(ctx.param("to")), ctx.input().key()
        rows.put(key, ctx.input()) if ctx.input().size() else rows.erase(key)

    @sakia.function
    def order(ctx):
        ctx.send("approval", ctx.input(), key="order")

    @sakia.function
    def ship(ctx):
        ctx.reply(b"VERSION ships " + b", ".join(one.bytes() for one in ctx.inputs()))

    @sakia.function
    def picky(ctx):
        if not ctx.collection("stock").get("permit"):
            return "no"  # An exception would store a traceback, with the machine's paths.
        ctx.reply("permitted: " + ctx.input().text())

    @sakia.function
    def echo(ctx):
        ctx.reply(ctx.input())

    @sakia.function
    def keep(ctx):
        one = ctx.input()
        labels = {"group": one.group(), "event_time": one.event_time()}
        ctx.send("files", one, key=one.key(), persist=True, **labels)

    @sakia.function
    def fetch(ctx):
        one = ctx.load("files", ctx.input().text())
        ctx.reply(f"{one.group()}|{one.event_time()}|".encode() + one.bytes() if one else "none")

    @sakia.function
    def tool(ctx):
        ctx.reply(subprocess.check_output(["bin/tool"]))

    @sakia.function
    def hello(ctx):
        ctx.reply("hello from VERSION")
"""
METER_MANIFEST = """
    name = "meter"
    source = "app.py"
    entry = "report"
    collections.reports.consistency = "strong"
    functions.report.writes = ["reports"]
    buckets = {items = {}, events = {}}

    [[triggers]]
    bucket = "items"
    kind = "by_batch_size"
    size = 3
    run = "report"

    [[triggers]]
    bucket = "events"
    kind = "by_time"
    event_time = true
    window = "10s"
    idle = "8760h"
    run = "report"
"""
METER = """
    import sakia

    @sakia.function
    def report(ctx):
        texts = sorted(one.text() for one in ctx.inputs())
        ctx.collection("reports").put(texts[0], " ".join(texts))
"""
ECHO = """
    import sakia

    @sakia.function
    def echo(ctx):
        ctx.reply(ctx.input())
"""


def shop(version):
    code = SHOP.replace("VERSION", version)
    return {"sakia.toml": SHOP_MANIFEST, "app.py": code, "bin/tool": "#!/bin/sh\necho tool\n"}


def echo_app(name):
    top = f'name = "{name}"\nsource = "app.py"\nentry = "echo"\n'
    return {"sakia.toml": top + "functions.echo = {}\n", "app.py": textwrap.dedent(ECHO)}


def key(text):
    return {"Idempotency-Key": text}


def put(server, bucket, body, second=None):
    """Returns once the object has reached its trigger."""
    query = {} if second is None else {"event_time": f"2020-01-01T00:00:{second:02}Z"}
    taken = server.request("POST", f"/v1/apps/meter/buckets/{bucket}", body, query=query)
    server.result(taken.expect(202).json()["id"]).expect(200)


def await_attempt(server, request):
    wait_until(lambda: server.get(f"/v1/requests/{request}")["attempts"], "a function has run")


def rows_of(server, app, collection):
    page = server.request("GET", f"/v1/apps/{app}/collections/{collection}").expect(200).body
    return {row["key"]: row["value"] for row in map(json.loads, page.splitlines())}


def fill(server):
    """Gives the IDs of some requests, by name."""
    ids = {}
    server.deploy("shop", shop("v1"))
    ids["old order"] = server.submit("shop", stripes(12), entry="order", timeout=YEAR)
    await_attempt(server, ids["old order"])
    server.deploy("shop", shop("v2"))
    ids["new order"] = server.submit("shop", b"a desk", key("desk"), entry="order", timeout=YEAR)
    await_attempt(server, ids["new order"])

    server.deploy("paused", echo_app("paused"))
    server.request("PATCH", "/v1/apps/paused", {"paused": True}).expect(200)
    ids["waiting"] = server.submit("paused", b"at last", timeout=YEAR)

    for name in ("ada", "bob"):
        sold = server.call("shop", name, key(name)).expect(200)
        ids[name] = sold.headers["Sakia-Request-Id"]
    server.call("shop", stripes(25), key("large"), entry="echo").expect(200)
    ids["failed"] = server.submit("shop", b"a piano", entry="picky")
    assert server.result(ids["failed"]).json()["state"] == "failed"
    for to, name, body in [
        ("seen", "bob", b""),
        ("stock", "large", stripes(15)),
        ("stock", LONG_KEY, b"long"),
    ]:
        server.call("shop", body, entry="write", key=name, **{"param.to": to}).expect(200)
    labels = {"group": "g", "event_time": "2020-01-01T00:00:00Z"}
    server.call("shop", b"small", entry="keep", key="labelled", **labels).expect(200)
    for name, body in [("empty", b""), ("large", stripes(26)), (LONG_KEY, b"long")]:
        server.call("shop", body, entry="keep", key=name).expect(200)

    server.deploy("meter", {"sakia.toml": METER_MANIFEST, "app.py": METER})
    for number in (1, 2):
        put(server, "items", f"item-{number}")
        put(server, "events", f"event-{number}", second=number)

    server.deploy("gone", echo_app("gone"))
    ids["gone"] = server.submit("gone", b"lost")
    server.result(ids["gone"]).expect(200)
    server.request("DELETE", "/v1/apps/gone").expect(204)
    return ids


def check(test, server, ids):
    """Also finishes the open work. `server` must have an edge."""

    def body_of(answer):
        return answer.expect(200).body

    def shop_says(entry, body=b"", **query):
        return body_of(server.call("shop", body, entry=entry, **query))

    apps = {app["name"] for app in server.get("/v1/apps")["apps"]}
    test.assertEqual(apps, {"meter", "paused", "shop"})
    server.result(ids["gone"]).expect(404)
    test.assertEqual(shop_says("tool"), b"tool\n")

    def hello():
        return visit(server, "/hello", headers={"Host": "shop.example"})

    wait_until(lambda: hello().status != 404, "the route is known")
    test.assertEqual(body_of(hello()), b"hello from v2")

    # Results, by ID and by key.
    test.assertEqual(body_of(server.result(ids["ada"])), b"9 left")
    again = server.call("shop", "bob", key("bob"))
    test.assertEqual((body_of(again), again.headers["Sakia-Request-Id"]), (b"8 left", ids["bob"]))
    test.assertEqual(
        body_of(server.call("shop", stripes(25), key("large"), entry="echo")), stripes(25)
    )
    joined = server.submit("shop", b"a desk", key("desk"), entry="order", timeout=YEAR)
    test.assertEqual(joined, ids["new order"])

    # Collections and objects.
    stock = {"lamps": "8", "large": stripes(15).decode(), LONG_KEY: "long"}
    test.assertEqual(rows_of(server, "shop", "stock"), stock)
    test.assertEqual(rows_of(server, "shop", "seen"), {"ada": "yes"})
    test.assertEqual(shop_says("sell", "cy"), b"7 left")
    test.assertEqual(shop_says("fetch", "labelled"), b"g|2020-01-01 00:00:00+00:00|small")
    for name, body in [("empty", b""), ("large", stripes(26)), (LONG_KEY, b"long")]:
        test.assertEqual(shop_says("fetch", name), b"|None|" + body)

    # Each running request ends on its own version.
    for name, result in [
        ("old order", b"v1 ships " + stripes(12)),
        ("new order", b"v2 ships a desk"),
    ]:
        path = f"/v1/requests/{ids[name]}/buckets/approval"
        server.request("POST", path, b"yes", query={"key": "verdict"}).expect(204)
        test.assertEqual(body_of(server.result(ids[name])), result + b", yes")

    test.assertIn('function "picky" failed', server.result(ids["failed"]).json()["detail"])
    shop_says("write", b"yes", key="permit", **{"param.to": "stock"})
    server.request("POST", f"/v1/requests/{ids['failed']}/retry").expect(202)
    test.assertEqual(body_of(server.result(ids["failed"])), b"permitted: a piano")

    server.call("paused").expect(503)
    server.request("PATCH", "/v1/apps/paused", {"paused": False}).expect(200)
    test.assertEqual(body_of(server.result(ids["waiting"])), b"at last")

    test.assertEqual(rows_of(server, "meter", "reports"), {})
    put(server, "items", "item-3")
    put(server, "events", "event-3", second=30)
    wait_until(lambda: len(rows_of(server, "meter", "reports")) == 2, "both have fired")
    reports = {"item-1": "item-1 item-2 item-3", "event-1": "event-1 event-2"}
    test.assertEqual(rows_of(server, "meter", "reports"), reports)

    # New versions and apps get numbers that no restored one has.
    server.deploy("gone", echo_app("gone"))
    server.deploy("shop", shop("v3"))
    test.assertEqual(body_of(server.call("gone", b"back")), b"back")
    test.assertEqual(body_of(hello()), b"hello from v3")
