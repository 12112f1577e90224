"""Every kind of window and join, on lines of `side key time number`. Each result is a line of JSON
that starts with its window's name."""

import json
import os
from typing import Any, NamedTuple, Self

import sakia


class Event(NamedTuple):
    side: str
    key: str
    time: int
    number: int


class Collect:
    def __init__(self) -> None:
        self.numbers: list[int] = []

    def add(self, event: Event) -> None:
        self.numbers.append(event.number)

    def merge(self, other: Self) -> None:
        self.numbers += other.numbers

    def result(self) -> list[int]:
        return sorted(self.numbers)


def parse(line: str) -> Event:
    side, key, time, number = line.split()
    return Event(side, key, int(time), int(number))


def show(name: str, results: sakia.Stream[Any]) -> sakia.Stream[str]:
    return results.map(lambda result: json.dumps([name, result]))


job = sakia.Pipeline("operators", groups=3)
timed = job.lines().map(parse).event_time(lambda event: event.time, "25ms")
events = timed.filter(lambda event: event.side != "noise")
keyed = events.key_by(lambda event: event.key)
left = events.filter(lambda event: event.side == "left").key_by(lambda event: event.key)
right = events.filter(lambda event: event.side == "right").key_by(lambda event: event.key, 2)
twice = events.flat_map(lambda event: [event.number / 10] * (event.number % 3))

sessions = keyed.session("12ms").aggregate(Collect)
pairs = left.interval_join(right, "-9ms", "14ms", step="5ms")
counts = keyed.tumbling("20ms").aggregate(sakia.Count)
most = counts.unkeyed().tumbling("20ms").aggregate(sakia.Max[int], lambda count: count.value)
by_window = counts.key_by(lambda count: count.start).join(most.key_by(lambda top: top.start))
results: dict[str, sakia.Stream[Any]] = {
    "tumbling": counts,
    "sliding": keyed.sliding("30ms", "20ms").aggregate(Collect),
    "floats": twice.unkeyed().sliding("40ms", "10ms").aggregate(sakia.Sum),
    "session": sessions,
    "long steps": keyed.session("5ms", step="50ms").aggregate(Collect),
    "sessions": sessions.unkeyed().tumbling("50ms").aggregate(sakia.Count),
    "join": left.join(right).sliding("20ms", "10ms"),
    "interval": pairs,
    "bursts": pairs.key_by(lambda pair: pair.left.key).session("7ms").aggregate(sakia.Count),
    "ahead": left.interval_join(right, "3ms", "8ms"),
    "hottest": by_window.tumbling("20ms")
    .filter(lambda joined: joined.value.left.value == joined.value.right.value)
    .map(lambda joined: joined.value.left),
}

shown = [show(name, stream) for name, stream in results.items()]
lines = shown[0]
for more in shown[1:]:
    lines = lines.merge(more)
if folder := os.environ.get("STREAM_FOLDER"):
    job.source("file", path=f"{folder}/events")
    lines.sink("file", path=f"{folder}/results")
else:
    lines.reply()
