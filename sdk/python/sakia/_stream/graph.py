"""A pipeline's steps, as they are added."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sakia._stream.windowing import Windowing, require

Output = Literal["results", "late_results", "late_left", "late_right"]  # Only a window has several.
Port = Literal["left", "right"]  # Only a join has the second.
Code = Callable[..., Any]


def label_of(call: str) -> str:
    """With the place where the user's code calls the library."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("sakia._stream."):
        frame = frame.f_back
    return f"{call} at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else call


class Link(NamedTuple):
    output: Output
    to: "Step"
    port: Port


@dataclass(frozen=True)
class Timing:
    """What is known of the time of a stream's events."""

    kind: Literal["event", "arrival"] | None = None
    follows_window: bool = False
    follows_rejects: bool = False
    lateness: int = 0
    settings: Mapping[str, object] = field(default_factory=dict)  # More for the trigger.
    clocks: tuple["Step", ...] = ()  # The `event_time` steps that move the watermark.

    def united(self, other: "Timing", label: str) -> "Timing":
        """For a step that takes both streams."""
        require(self.kind == other.kind, label, "give both streams event_time(), or neither")
        for key, value in other.settings.items():
            is_same = self.settings.get(key, value) == value
            require(is_same, label, f"the two streams have different values for {key}")
        return Timing(
            self.kind,
            self.follows_window or other.follows_window,
            self.follows_rejects or other.follows_rejects,
            max(self.lateness, other.lateness),
            {**self.settings, **other.settings},
            self.clocks + other.clocks,
        )


@dataclass(eq=False)
class Step:
    kind: str  # Such as "map" or "lines".
    label: str  # For errors, such as "map at job.py:12".
    input: str  # The name of the input that it follows.
    code: tuple[Code, ...] = ()  # The user's.
    name: str = ""  # The function, bucket or collection that it uses.
    links: list[Link] = field(default_factory=list)
    timing: Timing = field(default_factory=Timing)  # Of its input.

    def gives(self, output: Output) -> bool:
        return any(link.output == output for link in self.links)


@dataclass(eq=False, kw_only=True)
class WindowStep(Step):
    """Its `code` makes an aggregate, and gives an event's value. A join has none."""

    asked: Windowing
    window: Windowing  # The same, once all steps are known.
    fingerprint: int = 0  # Of all that gives its objects their meaning.

    @property
    def panes_bucket(self) -> str:
        return f"{self.name}_panes"

    @property
    def late_bucket(self) -> str:
        return f"{self.name}_late"

    @property
    def first_bucket(self) -> str:
        """The one that takes its events."""
        return self.panes_bucket if self.window.joins_panes else self.name


@dataclass
class Graph:
    groups: int
    steps: list[Step] = field(default_factory=list)  # A window follows the windows that feed it.
    # Each with its kind, its function or bucket, and its settings.
    sources: list[tuple[str, str, Mapping[str, Any]]] = field(default_factory=list)
    sinks: list[tuple[str, str, Mapping[str, Any]]] = field(default_factory=list)
    collections: dict[str, str] = field(default_factory=dict)  # With their consistency.
    is_ended: bool = False

    def add(self, step: Step) -> Step:
        require(not self.is_ended, step.label, "add all steps before you call workflow()")
        self.steps.append(step)
        return step

    def new_name(self, stem: str) -> str:
        """`stem` with the first number that no step has yet."""
        taken = {step.name for step in self.steps}
        names = (stem if number == 1 else f"{stem}_{number}" for number in itertools.count(1))
        return next(name for name in names if name not in taken)


@dataclass(frozen=True)
class Edge:
    """One stream of a graph."""

    graph: Graph
    step: Step  # That it leaves.
    timing: Timing
    output: Output = "results"

    def then(self, kind: str, *code: Code, call: str = "", name: str = "") -> "Edge":
        """Adds a step that takes this stream, and gives the stream that leaves it."""
        label = label_of(call or kind)
        for function in code:
            require(callable(function), label, f"it takes a function, and {function!r} is none")
        step = self.graph.add(Step(kind, label, self.step.input, code, name, timing=self.timing))
        edge = Edge(self.graph, step, self.timing)
        self.feed(edge)
        return edge

    def feed(self, to: "Edge", port: Port = "left") -> None:
        """Makes this stream an input of the step that `to` leaves."""
        require(to.graph is self.graph, to.step.label, "its streams are of different pipelines")
        self.step.links.append(Link(self.output, to.step, port))

    def window(self, call: str, label: str, asked: Windowing, *code: Code) -> "Edge":
        """Adds a window that takes this stream, and gives its results."""
        kind = self.timing.kind
        require(kind, label, "call event_time() or arrival_time() before it")
        is_possible = kind == "event" or asked.kind == "fixed"
        require(is_possible, label, "it needs event_time(), not arrival_time()")
        is_count = isinstance(asked.groups, int) and 1 <= asked.groups <= 1024
        require(is_count, label, "its keys need from 1 to 1024 groups")
        asked = replace(asked, by_arrival=kind == "arrival")
        name = self.graph.new_name(f"{self.step.input}_{call}")
        step = WindowStep(
            call, label, self.step.input, code, name, [], self.timing, asked=asked, window=asked
        )
        edge = Edge(
            self.graph, self.graph.add(step), Timing(kind, True, self.timing.follows_rejects)
        )
        self.feed(edge)
        return edge

    def late(self, output: Output, call: str) -> "Edge":
        """For the results of a window: another of its streams."""
        require(self.timing.kind == "event", label_of(call), "nothing is late in arrival time")
        late = Edge(self.graph, self.step, Timing(None, True, self.timing.follows_rejects), output)
        return late.then("merge", call=call)  # As a step, it is an error if nothing takes it.
