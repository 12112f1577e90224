import sys
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from sakia._errors import Fatal
from sakia._native import Attempt, Region
from sakia._objects import Buffer, Object
from sakia._values import Delay, EventTime, Key, delay_nanoseconds, encode, key_bytes, nanoseconds

MARK = "__sakia_function__"


class Array(Protocol):
    """Stands for whatever has the buffer protocol, as NumPy's arrays do."""

    def tobytes(self) -> bytes: ...


Payload = Buffer | Object | str | bytes | bytearray | memoryview | Array


def bytes_of(payload: Any) -> Region | bytes | memoryview:
    if isinstance(payload, (Buffer, Object)):
        return payload._region
    if isinstance(payload, (str, bytes)):
        return key_bytes(payload)
    try:
        view = memoryview(payload)
    except TypeError:
        view = None
    if view is None or view.format == "O":
        raise Fatal(
            f"a payload is a Buffer, an Object, str or bytes, and this {type(payload).__name__} "
            "is none; send_value and reply_value take other values"
        )
    return view if view.c_contiguous else view.tobytes()


class Collection:
    """State that outlives requests, as one attempt sees it."""

    __slots__ = ("_attempt", "_name")

    def __init__(self, attempt: Attempt, name: bytes) -> None:
        self._attempt = attempt
        self._name = name

    def get(self, key: Key) -> Object | None:
        """As of the attempt's start, but for its own writes."""
        found = self._attempt.collection_get(self._name, key_bytes(key))
        return None if found is None else Object(*found)

    def scan(
        self, prefix: Key = b"", *, after: Key | None = None, limit: int | None = None
    ) -> list[Object]:
        """The rows whose keys start with `prefix`, in the order of their keys' bytes. Each is as
        from `get`. It begins after the key `after`, and gives at most `limit`."""
        start = None if after is None else key_bytes(after)
        most = sys.maxsize if limit is None else limit
        rows = self._attempt.collection_scan(self._name, key_bytes(prefix), start, most)
        return [Object(*row) for row in rows]

    def put(self, key: Key, payload: Payload, *, ttl: Delay | None = None) -> None:
        """With a `ttl`, in seconds, the row expires so long after the commit."""
        life = None if ttl is None else delay_nanoseconds(ttl, "ttl")
        self._attempt.collection_put(self._name, key_bytes(key), bytes_of(payload), life)

    def put_value(self, key: Key, value: object, *, ttl: Delay | None = None) -> None:
        """Puts `value` as msgpack."""
        self.put(key, encode(value), ttl=ttl)

    def erase(self, key: Key) -> None:
        self._attempt.collection_put(self._name, key_bytes(key), None, None)


class Context:
    """A function's view of its attempt. What it sends, writes, expects and replies takes effect
    when it returns. Its threads may share the context until then."""

    __slots__ = ("_attempt",)

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def inputs(self) -> list[Object]:
        attempt = self._attempt
        return [Object(*attempt.input(index)) for index in range(attempt.input_count())]

    def input(self) -> Object:
        """The first input. Raises `Fatal` if there is none."""
        return Object(*self._attempt.input(0))

    def read_text(self, file: Object) -> list[Object]:
        """The text in a file, as UTF-8 with no byte-order mark. It is unpacked if the file is
        compressed, and an archive gives one text for each file in it, keyed ARCHIVE/PATH. Raises
        `Fatal` if the file is damaged or binary."""
        if not isinstance(file, Object):
            raise Fatal(f"read_text() takes an Object, and this {type(file).__name__} is none")
        found = self._attempt.read_text(file._region, key_bytes(file.key()))
        return [Object(region, key, file.group(), file._time) for region, key, _, _ in found]

    def param(self, name: str) -> str | None:
        """A parameter of the request."""
        return self._attempt.param(key_bytes(name))

    def get(self, bucket: str, key: Key) -> Object | None:
        """The request's latest object with that key, in a bucket that has no trigger."""
        found = self._attempt.get(key_bytes(bucket), key_bytes(key))
        return None if found is None else Object(*found)

    def load(self, bucket: str, key: Key) -> Object | None:
        """The app's latest object with that key that any request sent with `persist`."""
        found = self._attempt.load(key_bytes(bucket), key_bytes(key))
        return None if found is None else Object(*found)

    def collection(self, name: str) -> Collection:
        """One that the function names in `reads` or `writes`."""
        return Collection(self._attempt, key_bytes(name))

    def create(self, size: int) -> Buffer:
        return Buffer(self._attempt.create(size))

    def send(
        self,
        bucket: str,
        payload: Payload,
        *,
        key: Key = b"",
        group: Key = b"",
        event_time: EventTime | None = None,
        persist: bool = False,
        delay: Delay | None = None,
    ) -> None:
        """Sends a `Buffer` or an `Object` where it lies, and anything else as a copy. With a
        `delay`, in seconds, it reaches the bucket so long after the commit."""
        time = None if event_time is None else nanoseconds(event_time)
        wait = 0 if delay is None else delay_nanoseconds(delay)
        self._attempt.send(
            key_bytes(bucket),
            bytes_of(payload),
            key_bytes(key),
            key_bytes(group),
            time,
            persist,
            wait,
        )

    def send_value(
        self,
        bucket: str,
        value: object,
        *,
        key: Key = b"",
        group: Key = b"",
        event_time: EventTime | None = None,
        persist: bool = False,
        delay: Delay | None = None,
    ) -> None:
        """Sends `value` as msgpack."""
        payload = encode(value)
        self.send(
            bucket,
            payload,
            key=key,
            group=group,
            event_time=event_time,
            persist=persist,
            delay=delay,
        )

    def advance(self, bucket: str, time: EventTime) -> None:
        """Tells the bucket's event-time triggers that an event of that time has been seen, and
        gives them no object. So their watermarks move on while a filter lets nothing through."""
        self.send(bucket, b"", key=b":sakia:advance", event_time=time)

    def reply(
        self,
        payload: Payload,
        *,
        key: Key = b"",
        group: Key = b"",
        event_time: EventTime | None = None,
    ) -> None:
        """Adds to the request's result: all its replies, joined in the order of their keys."""
        time = None if event_time is None else nanoseconds(event_time)
        self._attempt.send(
            None, bytes_of(payload), key_bytes(key), key_bytes(group), time, False, 0
        )

    def reply_value(
        self,
        value: object,
        *,
        key: Key = b"",
        group: Key = b"",
        event_time: EventTime | None = None,
    ) -> None:
        """Replies with `value` as msgpack."""
        self.reply(encode(value), key=key, group=group, event_time=event_time)

    def call(
        self,
        entry: str,
        payload: Payload,
        *,
        app: str | None = None,
        reply_to: str | None = None,
        key: Key = b"",
        group: Key = b"",
        on_failure: str | None = None,
    ) -> None:
        """Starts a child request at the function `entry` when this attempt commits. It does not
        wait: the bucket `reply_to` gets the child's result, or `on_failure` its error, as one
        object with that key and group. With neither bucket, the child is on its own."""
        self._attempt.call(
            key_bytes(entry),
            bytes_of(payload),
            key_bytes(app or ""),
            key_bytes(reply_to or ""),
            key_bytes(key),
            key_bytes(group),
            key_bytes(on_failure or ""),
        )

    def call_value(
        self,
        entry: str,
        value: object,
        *,
        app: str | None = None,
        reply_to: str | None = None,
        key: Key = b"",
        group: Key = b"",
        on_failure: str | None = None,
    ) -> None:
        """Calls with `value` as msgpack."""
        payload = encode(value)
        self.call(
            entry, payload, app=app, reply_to=reply_to, key=key, group=group, on_failure=on_failure
        )

    def publish(self, payload: Payload) -> None:
        """Gives those who follow the request a partial result, at once. It is no part of the
        result."""
        self._attempt.publish(bytes_of(payload))

    def expect(self, bucket: str, what: int | Iterable[Key], *, group: Key | None = None) -> None:
        """Tells the bucket's `dynamic_join` to fire once, on that many objects or on those keys.
        With a `group`, only its objects match."""
        if isinstance(what, str | bytes):
            raise Fatal("expect() takes a count or a list of keys; put the one key in a list")
        self._attempt.expect(
            key_bytes(bucket),
            [key_bytes(key) for key in what] if isinstance(what, Iterable) else what,
            None if group is None else key_bytes(group),
        )

    def attempt(self) -> int:
        """1 for the first."""
        return self._attempt.number()

    def request_id(self) -> str:
        return self._attempt.request_id()

    def invocation_id(self) -> str:
        return self._attempt.invocation_id()

    def function_name(self) -> str:
        """The function's name in its app, for code that serves under several."""
        return self._attempt.function_name()

    def cancelled(self) -> bool:
        """True once the attempt no longer matters."""
        return self._attempt.cancelled()


Body = TypeVar("Body", bound=Callable[[Context], object])


def function(body: Body) -> Body:
    """Offers a function at the top level of a source to the app, under its name there."""
    setattr(body, MARK, True)
    return body
