"""For functions that serve routes. See docs/edge.md."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import parse_qsl

from sakia._context import Context, Payload
from sakia._errors import Fatal
from sakia._values import Key, key_bytes

__all__ = ["Headers", "Request", "Response", "pass_on", "respond", "start"]

Pairs = Mapping[str, str] | Iterable[tuple[str, str]]


def _pairs(given: Pairs) -> list[tuple[str, str]]:
    return list(given.items() if isinstance(given, Mapping) else given)


def _pack(first: Iterable[Key], pairs: Pairs) -> bytes:
    fields = [*first, *(text for pair in _pairs(pairs) for text in pair)]
    if not all(isinstance(field, str | bytes) for field in fields):
        raise Fatal("the names and values of headers and parameters must be str")
    return b"".join(struct.pack("<I", len(field)) + field for field in map(key_bytes, fields))


def _head(ctx: Context, key: str, otherwise: str) -> list[str]:
    data = next((bytes(one.bytes()) for one in ctx.inputs() if one.key() == key), None)
    if data is None:
        raise Fatal(otherwise)
    fields, at = [], 0
    while at < len(data):
        start = at + 4
        at = start + int.from_bytes(data[at:start], "little")
        fields.append(data[start:at].decode("utf-8", "surrogateescape"))
    return fields


class Headers:
    """Pairs in order, with repeats. Names compare without regard to case."""

    def __init__(self, pairs: Pairs = ()) -> None:
        self._all = _pairs(pairs)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self._all)

    def get(self, name: str) -> str | None:
        """The first of that name."""
        return next((value for key, value in self._all if key.lower() == name.lower()), None)

    def add(self, name: str, value: str) -> None:
        self._all.append((name, value))

    def set(self, name: str, value: str) -> None:
        self.erase(name)
        self.add(name, value)

    def erase(self, name: str) -> None:
        self._all = [pair for pair in self._all if pair[0].lower() != name.lower()]


class Request:
    """What the visitor has asked. Its body is `ctx.input()`."""

    def __init__(self, ctx: Context) -> None:
        self.method, url, *rest = _head(
            ctx, ":request", "it reads a request, and no route has called it"
        )
        end = url.index("/", url.index("//") + 2)
        self.origin = url[:end]
        self.path, _, self.query = url[end:].partition("?")
        self.headers = Headers(zip(rest[::2], rest[1::2], strict=True))

    def query_value(self, name: str) -> str | None:
        """The first value of that name in the query, decoded."""
        pairs = parse_qsl(self.query, keep_blank_values=True)
        return next((value for key, value in pairs if key == name), None)

    def cookie(self, name: str) -> str | None:
        pairs = (
            one.strip().partition("=") for one in (self.headers.get("cookie") or "").split(";")
        )
        return next((value for key, _, value in pairs if key == name), None)


class Response:
    def __init__(self, status: int = 200, headers: Pairs = ()) -> None:
        self.status = status
        self.headers = Headers(headers)

    @staticmethod
    def of_origin(ctx: Context) -> "Response":
        """For `on_response`. Its body is `ctx.input()` if the route has `response_body`."""
        status, *rest = _head(
            ctx, ":response", "it reads the origin's response, and is no route's on_response"
        )
        return Response(int(status), zip(rest[::2], rest[1::2], strict=True))


def _replace_body(ctx: Context, body: Payload | None) -> None:
    if body is not None:
        ctx.reply(b"", key=":body")
        ctx.reply(body)


def respond(ctx: Context, response: Response, body: Payload | None = None) -> None:
    """With no `body`, the origin's follows in `on_response`, and otherwise any replies."""
    ctx.reply(_pack([str(int(response.status))], response.headers), key=":response")
    _replace_body(ctx, body)


def pass_on(ctx: Context, request: Request | None = None, body: Payload | None = None) -> None:
    """Sends the request on to the app's origin: as it came, rewritten, or with another body."""
    head = b""
    if request is not None:
        target = f"{request.path}?{request.query}" if request.query else request.path
        head = _pack([request.method, request.origin + target], request.headers)
    ctx.reply(head, key=":next")
    _replace_body(ctx, body)


def start(
    ctx: Context, entry: str, input: Key, *, idempotency_key: Key = "", params: Pairs = ()
) -> None:
    """Starts a durable request of this app at `entry`, stored before the visitor is answered."""
    _head(ctx, ":request", "only a route's function can start a request")
    ctx.reply(_pack([entry, input, idempotency_key], params), key=":start")
