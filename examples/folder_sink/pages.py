"""Makes a page for each word."""

import html

import sakia


@sakia.function
def render(ctx: sakia.Context) -> None:
    for word in ctx.input().text().split():
        ctx.send("pages", f"<p>{html.escape(word)}</p>\n", key=f"{word}.html")
