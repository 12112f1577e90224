"""The lengths of windows, and how they cut time. All are in milliseconds."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from fractions import Fraction
from typing import Literal

from sakia._durations import Duration
from sakia._errors import UsageError

MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6, "m": 60e6, "h": 3600e6, "d": 86400e6}
LONGEST = 365 * 86_400_000
MOST_PANES = 1000


def require(holds: object, label: str, rule: str) -> None:
    if not holds:
        raise UsageError(f"{label}: {rule}")


def to_millis(duration: Duration, label: str) -> int:
    count: Fraction | None = None
    if isinstance(duration, timedelta):
        count = Fraction(duration // timedelta(microseconds=1), 1000)
    elif isinstance(duration, str):
        if parts := re.fullmatch(rf"(-?\d+(?:\.\d+)?) *({'|'.join(MICROSECONDS)})", duration):
            count = Fraction(parts[1]) * int(MICROSECONDS[parts[2]]) / 1000
    elif isinstance(duration, int | float) and math.isfinite(duration):
        count = Fraction(round(duration * 1_000_000), 1000)
    if count is None or count.denominator != 1:
        raise UsageError(
            f"{label}: {duration!r} is no duration in whole milliseconds; give text such as "
            '"10s", a timedelta, or seconds'
        )
    return int(count)


def to_length(duration: Duration, label: str) -> int:
    length = to_millis(duration, label)
    require(1 <= length <= LONGEST, label, f"{duration!r} must be from 1 ms to 365 days")
    return length


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def usual_pane(span: int) -> int:
    """Results wait for the end of a pane, and state is read again for each pane."""
    return max(span, 1) if span <= 1000 else round_up(span, 16_000) // 16


@dataclass(frozen=True)
class Windowing:
    """Time is cut into panes. Each object holds one group's part of one pane, and the first trigger
    has a window for each pane. If `size` is more, a second trigger puts panes together."""

    kind: Literal["fixed", "session", "interval"]
    pane: int
    size: int = 0
    slide: int = 0
    gap: int = 0  # Of sessions.
    lower: int = 0  # Of an interval join.
    upper: int = 0
    groups: int = 1
    by_arrival: bool = False

    @property
    def joins_panes(self) -> bool:
        return not self.by_arrival and self.size != self.pane

    def settled(self, later_panes: Iterable[int], label: str) -> "Windowing":
        """With its final lengths, given the panes of the windows that take its results.

        The results of one firing have times all over its pane. They can share one object, which is
        never late, only if no pane that takes them begins within that one.
        """
        if self.kind == "fixed":
            return self
        pane = self.pane
        if common := math.gcd(*later_panes):
            small = [n for n in range(1, math.isqrt(common) + 1) if common % n == 0]
            divisors = small + [common // n for n in small]
            pane = min((n for n in divisors if n >= pane), default=common)
        size = pane + round_up(max(-self.lower, self.upper), pane)
        require(
            size // pane <= MOST_PANES,
            label,
            f"it reaches over more than 999 steps of {pane} ms; lengthen its step, or the windows "
            "that follow it",
        )
        return replace(self, pane=pane, size=size, slide=pane)


def fixed(length: Duration, slide: Duration, label: str) -> Windowing:
    size, step = to_length(length, label), to_length(slide, label)
    rule = "its slide must be from a thousandth of its length to all of it"
    require(step <= size <= MOST_PANES * step, label, rule)
    return Windowing("fixed", math.gcd(size, step), size, step)


def session(gap: Duration, step: Duration | None, label: str) -> Windowing:
    span = to_length(gap, label)
    return Windowing(
        "session", usual_pane(span) if step is None else to_length(step, label), gap=span
    )


def interval(lower: Duration, upper: Duration, step: Duration | None, label: str) -> Windowing:
    low, high = to_millis(lower, label), to_millis(upper, label)
    require(low <= high, label, "its lower bound must not pass its upper bound")
    reach = max(-low, high)
    require(reach <= LONGEST, label, "a bound passes 365 days")
    pane = usual_pane(reach) if step is None else to_length(step, label)
    return Windowing("interval", pane, lower=low, upper=high)
