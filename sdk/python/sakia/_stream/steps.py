"""The steps of a pipeline that keep nothing between events, and its outputs."""

import numbers
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from sakia._stream.graph import Step
from sakia._stream.stage import Operator, Push, Stage
from sakia._stream.stored import key_text

EPOCH = datetime.fromtimestamp(0, UTC)
MILLISECOND = timedelta(milliseconds=1)
YEAR_2100 = 4_102_444_800_000  # It leaves room for a window within the range of an object's time.
LONGEST_KEY = 64 << 10
OBJECT_SIZE = 1 << 20


def guarded(stage: Stage, step: Step, compute: Callable[[Any], Any], use: Push) -> Push:
    """Gives `use` what `compute` makes of each event. If that raises, the record is rejected."""

    def push(event: object, time: int | None) -> None:
        try:
            result = compute(event)
        except Exception as error:
            stage.reject(step, error)
        else:
            use(result, time)

    return push


def to_bytes(text: object) -> bytes:
    if isinstance(text, str):
        return text.encode("utf-8", "surrogateescape")
    if isinstance(text, bytes):
        return text
    raise TypeError(f"it takes str or bytes, and not {type(text).__name__}; map that to text")


def to_time(time: Any) -> int:
    if isinstance(time, datetime):
        if time.utcoffset() is None:
            raise ValueError(f"its event time, {time}, has no time zone")
        time = (time - EPOCH) // MILLISECOND
    elif isinstance(time, bool) or not isinstance(time, int | numbers.Real):
        raise TypeError(f"its event time, {time!r}, is no datetime or number of milliseconds")
    if not -YEAR_2100 <= time < YEAR_2100:
        raise ValueError(
            f"its event time, {time}, is not from 1840 to 2099 in milliseconds since 1970"
        )
    return int(time // 1)


def start_map(stage: Stage, step: Step) -> Push:
    return guarded(stage, step, step.code[0], stage.outlet(step))


def start_filter(stage: Stage, step: Step) -> Push:
    keeps, out = step.code[0], stage.outlet(step)

    def push(event: object, time: int | None) -> None:
        try:
            if not keeps(event):
                return
        except Exception as error:
            stage.reject(step, error)
        else:
            out(event, time)

    return push


def start_flat_map(stage: Stage, step: Step) -> Push:
    function, out = step.code[0], stage.outlet(step)

    def compute(event: object) -> list[object]:
        results = function(event)
        if isinstance(results, str | bytes):
            raise TypeError("it returned text, and not events; put the text in a list")
        return [] if results is None else list(results)  # All or none, also of a generator.

    def use(results: list[object], time: int | None) -> None:
        for result in results:
            out(result, time)

    return guarded(stage, step, compute, use)


def start_event_time(stage: Stage, step: Step) -> Push:
    time_of, out, latest = step.code[0], stage.outlet(step), stage.latest

    def push(event: object, _: int | None) -> None:
        try:
            time = time_of(event)
            if type(time) is not int or not 0 <= time < YEAR_2100:
                time = to_time(time)
        except Exception as error:
            stage.reject(step, error)
        else:
            if time >= latest.get(step, time):
                latest[step] = time
            out(event, time)

    return push


def start_key_by(stage: Stage, step: Step) -> Push:
    key_of = step.code[0]

    def compute(event: object) -> tuple[str, object, object]:
        key = key_of(event)
        return key_text(key), key, event

    return guarded(stage, step, compute, stage.outlet(step))


def start_look_up(stage: Stage, step: Step) -> Push:
    key_of, combine = step.code
    rows = stage.ctx.collection(step.name)
    give = guarded(stage, step, lambda found: combine(*found), stage.outlet(step))

    def use(keyed: tuple[object, bytes], time: int | None) -> None:
        event, key = keyed
        # The runtime would fail the whole attempt for a key that no row can have.
        give((event, rows.get(key) if len(key) <= LONGEST_KEY else None), time)

    return guarded(stage, step, lambda event: (event, to_bytes(key_of(event))), use)


def start_write_lines(stage: Stage, step: Step) -> Push:
    """Many lines in an object: to the step's bucket, or with none as replies."""
    lines = bytearray()

    def flush() -> None:
        if lines and step.name:
            stage.ctx.send(step.name, bytes(lines), key=stage.key)
        elif lines:
            stage.ctx.reply(bytes(lines), key=stage.key)
        lines.clear()

    def use(line: bytes, _: int | None) -> None:
        lines.extend(line + b"\n")
        if len(lines) >= OBJECT_SIZE:
            flush()

    stage.finishers.append(flush)
    return guarded(stage, step, to_bytes, use)


def start_write_each(stage: Stage, step: Step) -> Push:
    key_of, bytes_of = step.code

    def compute(event: object) -> tuple[bytes, bytes]:
        key = to_bytes(key_of(event))
        if len(key) > LONGEST_KEY:
            raise ValueError("its key passes the limit of 64 KiB")
        return key, to_bytes(bytes_of(event))

    def use(keyed: tuple[bytes, bytes], time: int | None) -> None:
        when = time if stage.window_time is None else stage.window_time
        stage.ctx.send(step.name, keyed[1], key=keyed[0], event_time=when)

    return guarded(stage, step, compute, use)


STEPS: dict[str, Operator] = {
    "map": start_map,
    "filter": start_filter,
    "flat_map": start_flat_map,
    "merge": Stage.outlet,
    "event_time": start_event_time,
    "key_by": start_key_by,
    "look_up": start_look_up,
    "write_lines": start_write_lines,
    "write_each": start_write_each,
}
