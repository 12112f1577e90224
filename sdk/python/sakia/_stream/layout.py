"""Divides a pipeline's steps among the functions of a workflow, and gives each its trigger."""

import zlib
from collections.abc import Callable
from dataclasses import astuple
from typing import Any, TypeVar

from sakia import Context
from sakia._durations import Duration, duration_text
from sakia._stream import firings, inputs
from sakia._stream.graph import Graph, Step, WindowStep
from sakia._stream.shuffle import start_shuffle
from sakia._stream.stage import Stage
from sakia._stream.steps import STEPS
from sakia._stream.windowing import require
from sakia._workflow import Workflow

Head = TypeVar("Head", bound=Step)

WINDOWS = ("tumbling", "sliding", "session", "join", "interval_join")
OPERATORS = STEPS | dict.fromkeys(WINDOWS, start_shuffle)
OUTPUTS = ("write_lines", "write_each")
UNHANDLED_REJECTS = "rejected"  # The bucket and function for those that no step takes.
GATHERING: dict[str, Any] = {"window": "1s"}  # Of rejected and late objects.


def following(head: Step, *, late: bool = False) -> list[Step]:
    """The steps that run in the same function as those outputs of `head`."""
    found: dict[Step, None] = {}
    waiting = [link.to for link in head.links if (link.output != "results") == late]
    while waiting:
        step = waiting.pop()
        if step not in found and not isinstance(step, WindowStep):
            waiting += (link.to for link in step.links)
        found[step] = None
    return list(found)


def settle(step: WindowStep, version: int) -> None:
    """The windows after it must be settled."""
    later = (each.window for each in following(step) if isinstance(each, WindowStep))
    panes = [window.pane for window in later if not window.by_arrival]
    step.window = step.asked.settled(panes, step.label)
    aggregate = type(step.code[0]()).__qualname__ if step.code else ""
    step.fingerprint = zlib.crc32(repr((astuple(step.window), aggregate, version)).encode())


class Layout:
    def __init__(self, graph: Graph, flow: Workflow, timeout: Duration | None) -> None:
        self.graph = graph
        self.flow = flow
        self.timeout = timeout
        self.rejects = next((step.name for step in graph.steps if step.kind == "rejected"), None)
        self.own_buckets = {UNHANDLED_REJECTS}

    def add_all(self, version: int, rerun: Duration | None) -> None:
        """Raises `UsageError` if the steps make no pipeline."""
        steps, flow = self.graph.steps, self.flow
        has_input = any(step.kind in ("lines", "messages") for step in steps)
        require(has_input, "the pipeline", "begin it with lines() or messages()")
        for step in steps:
            rule = "its events go nowhere; end them in reply(), send() or sink()"
            require(step.kind in OUTPUTS or step.gives("results"), step.label, rule)
        windows = [step for step in steps if isinstance(step, WindowStep)]
        for window in reversed(windows):
            settle(window, version)

        for step in sorted(steps, key=lambda step: step.kind == "rejected"):
            if step.kind == "lines":
                self.add_lines(step, rerun)
            elif step.kind == "messages":
                self.add(step.name, step, inputs.take_messages, following(step))
            elif step.kind == "rejected":
                self.add(step.name, step, inputs.take_rejected, following(step))
                flow.trigger(step.name, "by_time", run=step.name, **GATHERING)
        for window in windows:
            self.add_window(window)
        flow.function(inputs.report_rejected, name=UNHANDLED_REJECTS)
        flow.trigger(UNHANDLED_REJECTS, "by_time", run=UNHANDLED_REJECTS, **GATHERING)
        for step in steps:
            # Its functions would unpickle an output's text.
            rule = f"the pipeline uses the bucket {step.name}; choose another name"
            require(step.kind not in OUTPUTS or step.name not in self.own_buckets, step.label, rule)

        for name, consistency in self.graph.collections.items():
            flow.collection(name, consistency=consistency)
        for kind, entry, settings in self.graph.sources:
            flow.source(kind, run=entry, **settings)
        for kind, bucket, settings in self.graph.sinks:
            flow.sink(kind, bucket=bucket, **settings)

    def add(
        self,
        name: str,
        head: Head,
        start: Callable[[Stage, Head], None],
        steps: list[Step],
        *more_sends: str,
    ) -> None:
        """Adds the function that begins at `head`, and runs `steps`."""
        # What fails after `rejected()` must not come back to it.
        is_loop = head.timing.follows_rejects
        rejects = self.rejects if self.rejects and not is_loop else UNHANDLED_REJECTS

        def run(ctx: Context) -> None:
            stage = Stage(ctx, OPERATORS, rejects)
            start(stage, head)
            stage.finish()

        if name != head.name or head.kind not in ("lines", "messages"):  # An entry has no bucket.
            self.own_buckets.add(name)
        sends = {rejects, *more_sends}
        sends |= {step.first_bucket for step in steps if isinstance(step, WindowStep)}
        sends |= {step.name for step in steps if step.kind in OUTPUTS and step.name}
        reads = {step.name for step in steps if step.kind == "look_up"}
        self.flow.function(
            run, name=name, sends=sorted(sends), reads=sorted(reads), timeout=self.timeout
        )

    def add_lines(self, step: Step, rerun: Duration | None) -> None:
        chunks = inputs.chunks_bucket(step)
        if rerun is None:
            self.add(step.name, step, inputs.take_lines, following(step), chunks)
        else:
            self.add(step.name, step, inputs.divide, [], chunks)
        self.add(chunks, step, inputs.take_chunk, following(step))
        hedge = None if rerun is None else {"source": chunks, "after": duration_text(rerun)}
        self.flow.trigger(chunks, "immediate", run=chunks, rerun=hedge)

    def add_window(self, step: WindowStep) -> None:
        window = step.window

        def by_time(bucket: str, size: int, slide: int, settings: dict[str, Any]) -> None:
            lengths = {"window": f"{size}ms", "slide": f"{slide}ms"}
            fixed = {"event_time": not window.by_arrival, "per_group": True}
            self.flow.trigger(bucket, "by_time", run=bucket, **(settings | lengths | fixed))

        first = dict(step.timing.settings)
        if not window.by_arrival:
            first["lateness"] = f"{step.timing.lateness}ms"
        if step.gives("late_results") or step.gives("late_left"):
            first["late"] = late = step.late_bucket
            self.add(late, step, firings.take_late, following(step, late=True))
            self.flow.trigger(late, "by_time", run=late, **GATHERING)
        if window.joins_panes:
            self.add(step.panes_bucket, step, firings.compact_pane, [], step.name)
            by_time(step.panes_bucket, window.pane, window.pane, first)
        own = [step.name] if window.kind == "session" else []
        self.add(step.name, step, firings.fire, following(step), *own)
        by_time(step.name, window.size, window.slide, {} if window.joins_panes else first)
