"""The functions that a window's triggers run. Each holds one group's part of one window.

Open sessions go to their window's next firing. An interval join is a sliding window that reaches
back as far as a pair can be apart, and each firing gives the pairs whose later event is in its last
pane.
"""

import itertools
import pickle
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from sakia import Fatal
from sakia._stream.graph import WindowStep
from sakia._stream.results import Joined, Windowed
from sakia._stream.shuffle import Event, Piece, pieces_in, send_pieces
from sakia._stream.stage import Push, Stage
from sakia._stream.stored import window_of


def enter_window(stage: Stage, step: WindowStep) -> tuple[int, int]:
    start, end = window_of(stage.ctx)
    if not step.window.by_arrival:
        stage.window_time = end - 1
    return start, end


def by_key(stage: Stage, step: WindowStep) -> Iterator[list[Piece]]:
    """Each key's pieces. Keys and pieces are in an order that does not depend on their arrival."""
    found: defaultdict[str, list[Piece]] = defaultdict(list)
    for piece in pieces_in(stage, step):
        found[piece.text].append(piece)
    for text in sorted(found):
        yield sorted(found.pop(text), key=attrgetter("first"))


def sessions_of(pieces: list[Piece], gap: int) -> Iterator[list[Piece]]:
    begin, last = 0, pieces[0].last
    for at, piece in enumerate(pieces):
        if piece.first > last + gap:
            yield pieces[begin:at]
            begin = at
        last = max(last, piece.last)
    yield pieces[begin:]


def merged(stage: Stage, step: WindowStep, pieces: list[Piece]) -> Piece | None:
    """They become one, without an aggregate's events. None if the user's code raised."""
    whole = pieces[0]
    whole.last = max(piece.last for piece in pieces)
    whole.events = [] if step.code else [event for piece in pieces for event in piece.events]
    try:
        for piece in pieces[1:] if step.code else ():
            whole.aggregate.merge(piece.aggregate)
    except Exception as error:
        stage.record = f"the key {whole.key!r} from {whole.first} to {whole.last}"
        stage.reject(step, error)
        return None
    return whole


def give(
    stage: Stage, step: WindowStep, out: Push, whole: Piece, start: int, end: int, time: int | None
) -> None:
    try:
        result = Windowed(whole.key, start, end, whole.aggregate.result())
    except Exception as error:
        stage.record = f"the key {whole.key!r} from {start} to {end}"
        stage.reject(step, error)
    else:
        stage.record = result
        out(result, time)


def compact_pane(stage: Stage, step: WindowStep) -> None:
    """Merges a pane's objects once, for the windows that share it."""
    _, end = enter_window(stage, step)
    wholes = [whole for pieces in by_key(stage, step) if (whole := merged(stage, step, pieces))]
    send_pieces(stage, step, step.name, wholes, stage.ctx.input().group(), end - 1)


def fire_aggregates(stage: Stage, step: WindowStep) -> None:
    start, end = enter_window(stage, step)
    out = stage.outlet(step)
    for pieces in by_key(stage, step):
        if whole := merged(stage, step, pieces):
            give(stage, step, out, whole, start, end, stage.window_time)


def fire_sessions(stage: Stage, step: WindowStep) -> None:
    _, now = enter_window(stage, step)
    out, gap = stage.outlet(step), step.window.gap
    still_open = []
    for pieces in by_key(stage, step):
        for session in sessions_of(pieces, gap):
            if not (whole := merged(stage, step, session)):
                continue
            end = whole.last + gap
            if end < now:  # No event at `now` or later can join it.
                give(stage, step, out, whole, whole.first, end, end)
            else:
                still_open.append(whole)
    send_pieces(stage, step, step.name, still_open, stage.ctx.input().group(), now)


def sides_of(pieces: list[Piece]) -> tuple[list[Event], list[Event]]:
    events = sorted(event for piece in pieces for event in piece.events)
    return [event for event in events if not event[1]], [event for event in events if event[1]]


def fire_window_join(stage: Stage, step: WindowStep) -> None:
    start, end = enter_window(stage, step)
    out = stage.outlet(step)
    for pieces in by_key(stage, step):
        lefts, rights = sides_of(pieces)
        # Each pair has events of its own, which a later step may change.
        for (_, _, left), (_, _, right) in itertools.product(lefts, rights):
            pair = Joined(pickle.loads(left), pickle.loads(right))
            stage.record = result = Windowed(pieces[0].key, start, end, pair)
            out(result, stage.window_time)


def fire_interval_join(stage: Stage, step: WindowStep) -> None:
    window = step.window
    pane_start = enter_window(stage, step)[1] - window.pane
    out = stage.outlet(step)
    for pieces in by_key(stage, step):
        if pieces[-1].first < pane_start:
            continue
        lefts, rights = sides_of(pieces)
        times = [time for time, _, _ in rights]
        for time, _, left in lefts:
            earliest = time + window.lower
            if time < pane_start:
                earliest = max(earliest, pane_start)
            matches = slice(bisect_left(times, earliest), bisect_right(times, time + window.upper))
            for other_time, _, right in rights[matches]:
                stage.record = pair = Joined(pickle.loads(left), pickle.loads(right))
                out(pair, max(time, other_time))


def fire(stage: Stage, step: WindowStep) -> None:
    if step.window.kind == "fixed":
        (fire_aggregates if step.code else fire_window_join)(stage, step)
    else:
        (fire_sessions if step.code else fire_interval_join)(stage, step)


def give_late_results(stage: Stage, step: WindowStep, out: Push, pieces: list[Piece]) -> None:
    pane, gap = step.window.pane, step.window.gap
    in_panes = (list(same) for _, same in itertools.groupby(pieces, lambda p: p.first // pane))
    for together in sessions_of(pieces, gap) if gap else in_panes:
        if whole := merged(stage, step, together):
            start = whole.first if gap else whole.first - whole.first % pane
            give(stage, step, out, whole, start, whole.last + gap if gap else start + pane, None)


def take_late(stage: Stage, step: WindowStep) -> None:
    window_of(stage.ctx)
    sides = stage.outlet(step, "late_left"), stage.outlet(step, "late_right")
    results = stage.outlet(step, "late_results")
    for pieces in by_key(stage, step):
        for piece in pieces if step.gives("late_left") else ():
            if not piece.events:
                raise Fatal(
                    f"{step.label} has late objects that were stored without late_events(); take "
                    "only late() to get their aggregates"
                )
            for _, is_right, stored in piece.events:
                stage.record = event = pickle.loads(stored)
                sides[is_right](event, None)
        if step.gives("late_results"):
            give_late_results(stage, step, results, pieces)
