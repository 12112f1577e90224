import sakia
from sakia import http


@sakia.function
def in_python(ctx: sakia.Context) -> None:
    text = f"Hello, {http.Request(ctx).path}"
    http.respond(ctx, http.Response(200, {"content-type": "text/plain"}), text)
