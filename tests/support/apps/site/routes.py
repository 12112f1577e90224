import sakia
from sakia import http


@sakia.function
def py_route(ctx):
    request = http.Request(ctx)
    match ctx.param("action"):
        case "echo":
            seen = (request.query_value("q"), request.cookie("b"), ctx.input().text())
            text = f"{request.method} {request.origin}{request.path} " + " ".join(seen)
            cookies = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
            http.respond(ctx, http.Response(201, cookies), text)
        case "header":
            header = {request.query_value("name"): request.query_value("value")}
            http.respond(ctx, http.Response(headers=header), "body")
        case "rewrite":
            request.method, request.path = "PUT", "/rewritten"
            request.headers.set("X-Added", request.query_value("value"))
            http.pass_on(ctx, request, "new body")
        case "demote":
            request.headers.erase("X-Admin")
            request.headers.set("x-user", "guest")
            http.pass_on(ctx, request)
        case "move":
            request.origin, request.path, request.query = request.query_value("to"), "/moved", ""
            http.pass_on(ctx, request)
        case "bodiless":
            length = request.query_value("length")
            http.respond(ctx, http.Response(headers={"Content-Length": length} if length else {}))
        case "start":
            http.start(
                ctx, "remember", ctx.input().text(), idempotency_key="py", params={"by": "py"}
            )
            http.respond(ctx, http.Response(202))
        case "flaky":
            assert ctx.attempt() > 1, "a secret cause"
            ctx.reply("second try")
        case _:
            http.pass_on(ctx)


@sakia.function
def py_stamp(ctx):
    response = http.Response.of_origin(ctx)
    response.headers.add("X-Stamp", f"{response.status} {http.Request(ctx).path}")
    http.respond(ctx, response)


@sakia.function
def py_shout(ctx):
    http.respond(ctx, http.Response.of_origin(ctx), ctx.input().text() + "!")


@sakia.function
def remember(ctx):
    ctx.reply(f"{ctx.param('by')}: {ctx.input().text()}")
