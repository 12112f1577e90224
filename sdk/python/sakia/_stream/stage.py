"""One invocation of a pipeline's function."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

from sakia import Context, Object
from sakia._stream.graph import Output, Port, Step
from sakia._stream.stored import pack

Push = Callable[[Any, Any], None]  # Takes an event, and its time in milliseconds or None.
Operator = Callable[["Stage", Step], Push | Mapping[Port, Push]]  # Starts a step's work.


def show(record: object) -> str:
    if isinstance(record, Object):
        return record.text()
    try:
        return record if isinstance(record, str) else repr(record)
    except Exception:
        return object.__repr__(record)


class Stage:
    def __init__(self, ctx: Context, operators: Mapping[str, Operator], rejects: str) -> None:
        self.ctx = ctx
        self.record: object = ""  # What the events that are under way came from.
        self.key = ""  # Of its outputs, which puts the parts of a file in order.
        # In a window of event time: its last millisecond. No object of that time is late later on.
        self.window_time: int | None = None
        self.latest: dict[Step, int] = {}  # The highest time that each `event_time` has given.
        self.finishers: list[Callable[[], object]] = []  # They run after the last event.
        self._operators = operators
        self._inlets: dict[Step, Push | Mapping[Port, Push]] = {}
        self._rejects_bucket = rejects
        self._rejects: list[tuple[str, str, str]] = []

    def outlet(self, step: Step, output: Output = "results") -> Push:
        """Gives each event to all the steps that take that stream, which it starts."""
        inlets = []
        for link in step.links:
            if link.output == output:
                if link.to not in self._inlets:
                    self._inlets[link.to] = self._operators[link.to.kind](self, link.to)
                found = self._inlets[link.to]
                inlets.append(found if callable(found) else found[link.port])

        def push(event: object, time: int | None) -> None:
            for inlet in inlets:
                inlet(event, time)

        return inlets[0] if len(inlets) == 1 else push

    def reject(self, step: Step, error: Exception) -> None:
        """Sets the current record aside. A lack of memory is not its fault."""
        if isinstance(error, MemoryError):
            raise error
        cause = "".join(traceback.format_exception_only(type(error), error)).strip()
        self._rejects.append((show(self.record), step.label, cause))

    def finish(self) -> None:
        for finisher in self.finishers:
            finisher()
        if self._rejects:
            self.ctx.send(self._rejects_bucket, pack(self._rejects))
        # Its operators refer back to it, and need not wait for the garbage collector.
        self._inlets.clear()
        self.finishers.clear()
