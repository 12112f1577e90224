"""The streams, windows and joins of a pipeline, while it is built."""

import typing
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from enum import Enum
from typing import Any, Generic, Literal, Self, TypeVar, overload

from sakia import Object, UsageError
from sakia._durations import Duration
from sakia._stream import windowing
from sakia._stream.aggregates import Aggregate, Max, Min, Sum
from sakia._stream.graph import Edge, Timing, label_of
from sakia._stream.results import Joined, Windowed
from sakia._stream.stored import dump
from sakia._stream.windowing import Windowing, require

Text = str | bytes
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
V = TypeVar("V")
L = TypeVar("L")
R = TypeVar("R")
K = TypeVar("K", bound=str | bytes | int | Enum | tuple[Any, ...] | None)

# Their result has the type of their values, which not every type checker can work out.
OfSameType = type[Sum[Any]] | type[Min[Any]] | type[Max[Any]]

OWN_SETTINGS = ("window", "slide", "event_time", "per_group", "late")


def same(event: T) -> T:
    return event


def no_key(event: object) -> None:
    return None


class Stream(Generic[T_co]):
    """Stands for events while a pipeline is built. Each call adds a step, and any number of steps
    may take the same stream.

    A step's function gets one event, which it must not change if another step takes it too. If it
    raises an exception, the record is rejected, and the others go on.
    """

    __module__ = "sakia"

    def __init__(self, edge: Edge) -> None:
        self._edge = edge

    def map(self, function: Callable[[T_co], U]) -> "Stream[U]":
        """What `function` returns for each event."""
        return Stream(self._edge.then("map", function))

    def filter(self, keeps: Callable[[T_co], object]) -> "Stream[T_co]":
        """The events for which `keeps` returns something true."""
        return Stream(self._edge.then("filter", keeps))

    def flat_map(self, function: Callable[[T_co], Iterable[U] | None]) -> "Stream[U]":
        """All that `function` returns or yields for each event."""
        return Stream(self._edge.then("flat_map", function))

    def look_up(
        self,
        collection: str,
        key_of: Callable[[T_co], Text],
        combine: Callable[[T_co, Object | None], U],
        *,
        consistency: Literal["eventual", "strong"] = "eventual",
    ) -> "Stream[U]":
        """What `combine(event, row)` returns. `row` is what the collection has at that moment for
        the event's key. It declares the collection."""
        edge = self._edge.then("look_up", key_of, combine, name=collection)
        is_same = edge.graph.collections.setdefault(collection, consistency) == consistency
        require(is_same, edge.step.label, "an earlier look_up gives another consistency")
        return Stream(edge)

    def merge(self, other: "Stream[U]") -> "Stream[T_co | U]":
        """The events of both streams."""
        both = self._edge.then("merge")
        other._edge.feed(both)
        return Stream(replace(both, timing=both.timing.united(other._edge.timing, both.step.label)))

    def event_time(
        self,
        time_of: Callable[[T_co], float | datetime],
        lateness: Duration = 0,
        **settings: object,
    ) -> "Stream[T_co]":
        """Later windows go by the time that `time_of` returns: milliseconds since 1970, or a
        `datetime` with a zone. Events may be out of order by `lateness`. `settings` are further
        keys of the windows' triggers, such as `idle`."""
        edge = self._edge.then("event_time", time_of)
        label = edge.step.label
        is_early = not (edge.timing.follows_window or edge.timing.follows_rejects)
        require(is_early, label, "it must come between an input and the first window")
        for key in OWN_SETTINGS:
            require(key not in settings, label, f"the pipeline sets {key}")
        allowed = windowing.to_millis(lateness, label)
        require(allowed >= 0, label, "the lateness must not be negative")
        timing = Timing("event", lateness=allowed, settings=settings, clocks=(edge.step,))
        return Stream(replace(edge, timing=timing))

    def arrival_time(self) -> "Stream[T_co]":
        """Later windows go by the clock, so their results depend on timing."""
        before = self._edge.timing
        timing = Timing("arrival", before.follows_window, before.follows_rejects)
        return Stream(replace(self._edge, timing=timing))

    def key_by(
        self, key_of: Callable[[T_co], K], groups: int | None = None
    ) -> "KeyedStream[K, T_co]":
        """Windows keep the events of each key apart. The keys are divided among `groups`, whose
        windows run side by side. Default: as the pipeline says."""
        edge = self._edge.then("key_by", key_of)
        return KeyedStream(edge, edge.graph.groups if groups is None else groups)

    def unkeyed(self) -> "KeyedStream[None, T_co]":
        """For windows in which all events count together."""
        return self.key_by(no_key, 1)

    def reply(self: "Stream[Text]") -> None:
        """Writes each event as a line: to the result of the request, or after a window to that of
        its firing."""
        self._edge.then("write_lines", call="reply")

    def send(self: "Stream[Text]", bucket: str) -> None:
        """Sends the events to a bucket as lines, many in an object."""
        edge = self._edge.then("write_lines", call="send", name=bucket)
        require(bucket, edge.step.label, "its bucket has no name")

    def sink(self: "Stream[Text]", kind: str, **settings: object) -> None:
        """Adds a sink. For a "file" each event is a line, and otherwise an object with no key."""
        if kind == "file":
            self._edge.then("write_lines", call="sink", name=self._add_sink(kind, settings))
        else:
            self.sink_each(kind, lambda _: "", same, **settings)

    def send_each(
        self, bucket: str, key_of: Callable[[T_co], Text], bytes_of: Callable[[T_co], Text]
    ) -> None:
        """Sends an object for each event."""
        edge = self._edge.then("write_each", key_of, bytes_of, call="send_each", name=bucket)
        require(bucket, edge.step.label, "its bucket has no name")

    def sink_each(
        self,
        kind: str,
        key_of: Callable[[T_co], Text],
        bytes_of: Callable[[T_co], Text],
        **settings: object,
    ) -> None:
        """Adds a sink that gets an object for each event."""
        bucket = self._add_sink(kind, settings)
        self._edge.then("write_each", key_of, bytes_of, call="sink_each", name=bucket)

    def _add_sink(self, kind: str, settings: dict[str, object]) -> str:
        graph = self._edge.graph
        bucket = graph.new_name(f"{self._edge.step.input}_sink")
        graph.sinks.append((kind, bucket, settings))
        return bucket


class WindowResults(Stream[T_co]):
    def named(self, name: str) -> Self:
        """Names its function and bucket, by which a new version of the app finds its open
        windows."""
        self._edge.step.name = name
        return self


class Aggregated(WindowResults[R], Generic[R, T]):
    """The results of a window of aggregates, over events of the type `T`."""

    def late(self) -> Stream[R]:
        """The aggregates of the late events, about once a second. Each is for one key in one
        tumbling window, one session, or one slide of sliding windows."""
        return Stream(self._edge.late("late_results", "late"))

    def late_events(self) -> Stream[T]:
        """The late events themselves. For that, the window stores every event until it fires."""
        return Stream(self._edge.late("late_left", "late_events"))


class Pairs(WindowResults[V], Generic[V, L, R]):
    """The results of a join of an `L` and an `R`."""

    def late_events(self) -> tuple[Stream[L], Stream[R]]:
        """The late events of each side, about once a second."""
        left = self._edge.late("late_left", "late_events")
        return Stream(left), Stream(self._edge.late("late_right", "late_events"))


class Windows(Generic[K, T]):
    """Each key's events, divided by time."""

    def __init__(self, edge: Edge, call: str, asked: Windowing) -> None:
        self._edge = edge
        self._call = call
        self._asked = asked

    @overload
    def aggregate(self, make: OfSameType) -> Aggregated[Windowed[K, T], T]: ...

    @overload
    def aggregate(
        self, make: OfSameType, value_of: Callable[[T], V]
    ) -> Aggregated[Windowed[K, V], T]: ...

    @overload
    def aggregate(self, make: Callable[[], Aggregate[T, R]]) -> Aggregated[Windowed[K, R], T]: ...

    @overload
    def aggregate(
        self, make: Callable[[], Aggregate[V, R]], value_of: Callable[[T], V]
    ) -> Aggregated[Windowed[K, R], T]: ...

    def aggregate(
        self, make: Callable[[], Any], value_of: Callable[[T], Any] = same
    ) -> Aggregated[Windowed[K, Any], T]:
        """Gives a result for each key in each window. `make`, such as the class `sakia.Count`,
        makes an empty `Aggregate`, which is given what `value_of` returns for each event."""
        label = label_of(self._call)
        make = typing.get_origin(make) or make  # An alias such as `Sum[int]` is slow to call.
        require(callable(make), label, "aggregate() takes a class, such as sakia.Count")
        require(callable(value_of), label, f"it takes a function, and {value_of!r} is none")
        empty = make()
        for method in ("add", "merge", "result"):
            require(
                callable(getattr(empty, method, None)), label, f"its aggregate lacks {method}()"
            )
        try:
            dump(empty)
        except Exception as error:
            raise UsageError(
                f"{label}: its aggregate cannot be stored with pickle ({error}); define its class "
                "at the top level of a file, and keep no lambda in it"
            ) from None
        return Aggregated(self._edge.window(self._call, label, self._asked, make, value_of))


class Join(Generic[K, L, R]):
    """Two keyed streams. Each of its windows gives every pair of events that have the same key."""

    def __init__(self, left: "KeyedStream[K, L]", right: "KeyedStream[K, R]") -> None:
        self._left = left
        self._right = right

    def tumbling(self, length: Duration) -> Pairs[Windowed[K, Joined[L, R]], L, R]:
        return self.sliding(length, length)

    def sliding(self, length: Duration, slide: Duration) -> Pairs[Windowed[K, Joined[L, R]], L, R]:
        return Pairs(self._add("join", windowing.fixed(length, slide, label_of("join"))))

    def _add(self, call: str, asked: Windowing) -> Edge:
        label, left, right = label_of(call), self._left._edge, self._right._edge
        both = replace(left, timing=left.timing.united(right.timing, label))
        pairs = both.window(call, label, replace(asked, groups=self._left._groups))
        right.feed(pairs, "right")
        return pairs


class KeyedStream(Generic[K, T]):
    """Events with their keys. Windows begin at multiples of their slide since 1970, include their
    start and exclude their end."""

    __module__ = "sakia"

    def __init__(self, edge: Edge, groups: int) -> None:
        self._edge = edge
        self._groups = groups

    def tumbling(self, length: Duration) -> Windows[K, T]:
        return self._windows("tumbling", windowing.fixed(length, length, label_of("tumbling")))

    def sliding(self, length: Duration, slide: Duration) -> Windows[K, T]:
        return self._windows("sliding", windowing.fixed(length, slide, label_of("sliding")))

    def session(self, gap: Duration, step: Duration | None = None) -> Windows[K, T]:
        """A key's events that are at most `gap` apart are in one session, which ends `gap` after
        the last. Sessions that have ended are given once in each `step` of event time."""
        return self._windows("session", windowing.session(gap, step, label_of("session")))

    def join(self, right: "KeyedStream[K, R]") -> Join[K, T, R]:
        require(isinstance(right, KeyedStream), label_of("join"), "call key_by() on both streams")
        return Join(self, right)

    def interval_join(
        self,
        right: "KeyedStream[K, R]",
        lower: Duration,
        upper: Duration,
        step: Duration | None = None,
    ) -> Pairs[Joined[T, R], T, R]:
        """Each pair with the same key whose right event is from `lower` to `upper` after its left
        one, both included. Pairs are given once in each `step` of event time."""
        asked = windowing.interval(lower, upper, step, label_of("interval_join"))
        return Pairs(self.join(right)._add("interval_join", asked))

    def _windows(self, call: str, asked: Windowing) -> Windows[K, T]:
        return Windows(self._edge, call, replace(asked, groups=self._groups))
